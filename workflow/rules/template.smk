# The one form of every rule. Its outputs are in cache/paths.py, and what it reads in planning/.

import re


def define(
    name,
    purpose,
    *,
    mem_mb=1000,  # or a pair: a base, and more for each thousand images
    runtime=30,  # likewise, in minutes
    threads=need.light,
    priority=0,
    local=False,  # on the login node: it is tiny, or uses the network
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
            mem_mb=need.megabytes(name, mem_mb),
            runtime=need.minutes(runtime),
            gpu=need.gpu(name),
        priority: priority
        localrule: local
        retries: 0 if local else None
        conda:
            lambda wildcards: f"../../envs/{environment(wildcards)}.yaml"
        shell:
            "{params.command} --log {log:q} --threads {threads}"

    workflow.get_rule(name).docstring = purpose
