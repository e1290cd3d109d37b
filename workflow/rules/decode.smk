# From a model of any kind to the captions of a split.

job = JobsOf(pipeline, "generate")


rule generate:
    """Caption a shard of a split with a ready-made model."""
    input:
        checkpoint=job.output_of("checkpoint"),
        photos=job.output_of("photos"),
        captions=job.output_of("captions"),
        stale=job.what_changed,
    output:
        receipt=update("work/{dataset}/generated/{model}/{split}/{shard}.json"),
    wildcard_constraints:
        **job.wildcard_constraints,
    log:
        "logs/{dataset}/generate/{model}.{split}.{shard}.log",
    benchmark:
        "logs/{dataset}/generate/{model}.{split}.{shard}.tsv"
    threads: job.many_threads
    resources:
        mem_mb=job.megabytes(16000),
        runtime=job.minutes(15, per_1000_images=30),
        gpu=job.gpus,
    conda:
        "../../envs/showtell.yaml"
    params:
        showtell=job.showtell,
    shell:
        "{params.showtell} stage generate --out {output.receipt:q}"
        " --log {log:q} --threads {threads}"


job = JobsOf(pipeline, "decode")


rule decode:
    """Caption a split by beam search, or bring another kind of model's captions into the same form."""
    input:
        captions=job.output_of("captions"),
        model=job.output_of("model"),
        features=job.output_of("store"),
        network=job.files_in("network.source"),  # if the network is the user's own
        passed=job.output_of("check_network"),
        detections=job.output_of("detect"),  # for constraints
        word_vectors=job.output_of("word_vectors"),
        neighbours=job.output_of("neighbours"),  # for `nearest`
        generated=job.output_of("generate", "checkpoint"),  # for a ready-made model
        photos=job.output_of("photos"),  # for that, and to skip bad ones under `predictions:`
        outside=job.output_of("outside"),  # for `predictions:`
        stale=job.what_changed,
    output:
        captions=update("reports/{dataset}_{model}/details/{split}.json"),
        attention=update("reports/{dataset}_{model}/details/{split}-attention.npz"),
    wildcard_constraints:
        **job.wildcard_constraints,
    log:
        "logs/{dataset}/decode/{model}.{split}.log",
    benchmark:
        "logs/{dataset}/decode/{model}.{split}.tsv"
    threads: job.many_threads
    resources:
        mem_mb=job.megabytes(4000, per_1000_images=10),
        runtime=job.minutes(15, per_1000_images=0.5),
        gpu=job.gpus,
    conda:
        "../../envs/showtell.yaml"
    params:
        showtell=job.showtell,
    shell:
        "{params.showtell} stage decode --out {output.captions:q}"
        " --log {log:q} --threads {threads}"


job = JobsOf(pipeline, "predictions")


rule predictions:
    """Write the test captions in COCO's results format."""
    input:
        decoded=job.output_of("decode"),
        stale=job.what_changed,
    output:
        captions=update("reports/{dataset}_{model}/predictions.json"),
    wildcard_constraints:
        **job.wildcard_constraints,
    log:
        "logs/{dataset}/predictions/{model}.log",
    threads: job.one_thread
    resources:
        mem_mb=job.megabytes(1000),
    localrule: True
    retries: 0
    conda:
        "../../envs/showtell.yaml"
    params:
        showtell=job.showtell,
    shell:
        "{params.showtell} stage predictions --out {output.captions:q}"
        " --log {log:q} --threads {threads}"
