# The one form of every rule. Its outputs are in cache/paths.py, and what it reads in planning/.

import re


def define(
    name,
    purpose,
    mem_mb=1000,
    runtime=30,
    threads=need.light,
    priority=0,
    gpu=False,
    local=False,  # on the login node: it is tiny, or uses the network
    resumes=False,  # only then may a cluster profile submit it again
    environment=lambda wildcards: "showtell",
):
    outputs = [*patterns(name).values()]
    wildcards = re.findall(r"{\w+}", outputs[0])
    folder = "logs/{dataset}/" if "{dataset}" in wildcards else "logs/"
    job = ".".join(w for w in wildcards if w != "{dataset}")

    rule:
        name:
            name
        input:
            scheduler.inputs(name),
        output:
            # `update` keeps the old result until the new one is whole.
            [update(out if Path(out).suffix else directory(out)) for out in outputs],
        log:
            folder + f"{name}/{job}".rstrip("/") + ".log",
        params:
            command=scheduler.command(name),
        threads: threads
        resources:
            mem_mb=mem_mb,
            runtime=runtime,
            gpu=need.gpu * gpu,
        priority: priority
        localrule: local
        retries: None if resumes else 0
        conda:
            lambda wildcards: f"../../envs/{environment(wildcards)}.yaml"
        shell:
            "{params.command} --log {log:q} --threads {threads}"

    workflow.get_rule(name).docstring = purpose
