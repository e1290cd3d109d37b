# Quick jobs that refuse what cannot work. Long jobs wait for them, and priorities start them first.

job = JobsOf(pipeline, "check_network")


rule check_network:
    """Check a network of the user's own."""
    input:
        network=job.files_in("network.source"),
        stale=job.what_changed,
    output:
        passed=update("work/networks/{key}.json"),
    wildcard_constraints:
        **job.wildcard_constraints,
    log:
        "logs/check_network/{key}.log",
    threads: job.one_thread
    resources:
        mem_mb=job.megabytes(3000),
        runtime=job.minutes(30),
    priority: 3
    conda:
        "../../envs/showtell.yaml"
    params:
        showtell=job.showtell,
    shell:
        "{params.showtell} stage check_network --out {output.passed:q}"
        " --log {log:q} --threads {threads}"


job = JobsOf(pipeline, "same_words")


rule same_words:
    """Check that the members of an ensemble share their words."""
    input:
        tokens=job.output_of("tokens"),
        given_models=job.files_in("weights"),
        stale=job.what_changed,
    output:
        passed=update("work/{dataset}/same_words/{model}.json"),
    wildcard_constraints:
        **job.wildcard_constraints,
    log:
        "logs/{dataset}/same_words/{model}.log",
    threads: job.one_thread
    resources:
        mem_mb=job.megabytes(1000, per_1000_images=10),
        runtime=job.minutes(30),
    priority: 1
    conda:
        "../../envs/showtell.yaml"
    params:
        showtell=job.showtell,
    shell:
        "{params.showtell} stage same_words --out {output.passed:q}"
        " --log {log:q} --threads {threads}"


job = JobsOf(pipeline, "same_features")


rule same_features:
    """Check that a given model reads this extractor's features, or that it can re-rank."""
    input:
        weights=job.output_of("weights", "import_features"),
        given_model=job.files_in("weights", "init_from"),
        stale=job.what_changed,
    output:
        passed=update("work/{dataset}/same_features/{key}.json"),
    wildcard_constraints:
        **job.wildcard_constraints,
    log:
        "logs/{dataset}/same_features/{key}.log",
    threads: job.one_thread
    resources:
        mem_mb=job.megabytes(1000),
    priority: 3
    localrule: True
    retries: 0
    conda:
        "../../envs/showtell.yaml"
    params:
        showtell=job.showtell,
    shell:
        "{params.showtell} stage same_features --out {output.passed:q}"
        " --log {log:q} --threads {threads}"


job = JobsOf(pipeline, "outside")


rule outside:
    """Read and check another system's captions."""
    input:
        predictions=job.files_in("predictions"),
        captions=job.output_of("captions"),
        photos=job.output_of("photos"),  # under `skip_bad_images`
        stale=job.what_changed,
    output:
        read=update("work/{dataset}/outside/{model}/{split}.json"),
    wildcard_constraints:
        **job.wildcard_constraints,
    log:
        "logs/{dataset}/outside/{model}.{split}.log",
    threads: job.one_thread
    resources:
        mem_mb=job.megabytes(1500, per_1000_images=20),
        runtime=job.minutes(30),
    priority: 3
    conda:
        "../../envs/showtell.yaml"
    params:
        showtell=job.showtell,
    shell:
        "{params.showtell} stage outside --out {output.read:q}"
        " --log {log:q} --threads {threads}"


job = JobsOf(pipeline, "evidence")


rule evidence:
    """Check what clipscore, chair and `groups:` will read of a split."""
    input:
        captions=job.output_of("captions"),
        judge=job.output_of("checkpoint"),
        objects=job.files_in("objects"),
        groups=job.files_in("groups"),
        downloads=job.output_of("download", "scenes"),
        stale=job.what_changed,
    output:
        read=update("work/{dataset}/evidence/{split}.json"),
    wildcard_constraints:
        **job.wildcard_constraints,
    log:
        "logs/{dataset}/evidence/{split}.log",
    threads: job.one_thread
    resources:
        mem_mb=job.megabytes(3000, per_1000_images=20),
        runtime=job.minutes(30),
    priority: 3
    conda:
        "../../envs/showtell.yaml"
    params:
        showtell=job.showtell,
    shell:
        "{params.showtell} stage evidence --out {output.read:q}"
        " --log {log:q} --threads {threads}"


job = JobsOf(pipeline, "try_detector")


rule try_detector:
    """Check on a few training photos that a detector sees what their captions name."""
    input:
        photos=job.output_of("photos"),
        captions=job.output_of("captions"),
        weights=job.output_of("weights"),
        stale=job.what_changed,
    output:
        passed=update("work/{dataset}/tried/{extractor}.json"),
    wildcard_constraints:
        **job.wildcard_constraints,
    log:
        "logs/{dataset}/try_detector/{extractor}.log",
    threads: job.many_threads
    resources:
        mem_mb=job.megabytes(8000),
        runtime=job.minutes(60),
        gpu=job.gpus,
    priority: 3
    conda:
        job.detector_environment
    params:
        showtell=job.showtell,
    shell:
        "{params.showtell} stage try_detector --out {output.passed:q}"
        " --log {log:q} --threads {threads}"
