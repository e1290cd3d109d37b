# What comes from the network, or is made up. A receipt x.json stands for the folder x beside it.
# Rules that need the network run on the login node, and are all that `showtell fetch` runs.

job = JobsOf(pipeline, "download")


rule download:
    """Fetch and unpack one published file."""
    input:
        stale=job.what_changed,
    output:
        receipt=update("downloads/{kind}/{owner}/{file}.json"),
    wildcard_constraints:
        **job.wildcard_constraints,
    log:
        "logs/download/{kind}.{owner}.{file}.log",
    threads: job.one_thread
    resources:
        mem_mb=job.megabytes(1000),
    localrule: job.needs_network
    retries: 0
    conda:
        "../../envs/showtell.yaml"
    params:
        showtell=job.showtell,
    shell:
        "{params.showtell} stage download --out {output.receipt:q}"
        " --log {log:q} --threads {threads}"


job = JobsOf(pipeline, "download_photos")


rule download_photos:
    """Fetch photos that each have an address of their own."""
    input:
        captions=job.files_in("captions", "root"),
        split_lists=job.files_in("splits"),
        images=job.files_in("images"),
        downloads=job.output_of("download", "scenes"),
        stale=job.what_changed,
    output:
        receipt=update("downloads/datasets/{dataset}/each/photos.json"),
    wildcard_constraints:
        **job.wildcard_constraints,
    log:
        "logs/{dataset}/download_photos.log",
    threads: job.one_thread
    resources:
        mem_mb=job.megabytes(1000),
    localrule: job.needs_network
    retries: 0
    conda:
        "../../envs/showtell.yaml"
    params:
        showtell=job.showtell,
    shell:
        "{params.showtell} stage download_photos --out {output.receipt:q}"
        " --log {log:q} --threads {threads}"


job = JobsOf(pipeline, "scenes")


rule scenes:
    """Draw the demo's photos and write their captions."""
    input:
        stale=job.what_changed,
    output:
        receipt=update("work/{dataset}/scenes.json"),
    wildcard_constraints:
        **job.wildcard_constraints,
    log:
        "logs/{dataset}/scenes.log",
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
        "{params.showtell} stage scenes --out {output.receipt:q}"
        " --log {log:q} --threads {threads}"


job = JobsOf(pipeline, "weights")


rule weights:
    """Fetch an extractor's weights, and note where they are and their digest."""
    input:
        local_copy=job.files_in("weights"),
        stale=job.what_changed,
    output:
        receipt=update("work/weights/{extractor}.json"),
    wildcard_constraints:
        **job.wildcard_constraints,
    log:
        "logs/weights/{extractor}.log",
    threads: job.one_thread
    resources:
        mem_mb=job.megabytes(1000),
    priority: 3
    localrule: job.needs_network
    retries: 0
    conda:
        "../../envs/showtell.yaml"
    params:
        showtell=job.showtell,
    shell:
        "{params.showtell} stage weights --out {output.receipt:q}"
        " --log {log:q} --threads {threads}"


job = JobsOf(pipeline, "word_vectors")


rule word_vectors:
    """Fetch pretrained word vectors."""
    input:
        local_copy=job.files_in("weights"),
        stale=job.what_changed,
    output:
        receipt=update("work/vectors/{key}.json"),
    wildcard_constraints:
        **job.wildcard_constraints,
    log:
        "logs/word_vectors/{key}.log",
    threads: job.one_thread
    resources:
        mem_mb=job.megabytes(1000),
    priority: 3
    localrule: job.needs_network
    retries: 0
    conda:
        "../../envs/showtell.yaml"
    params:
        showtell=job.showtell,
    shell:
        "{params.showtell} stage word_vectors --out {output.receipt:q}"
        " --log {log:q} --threads {threads}"


job = JobsOf(pipeline, "checkpoint")


rule checkpoint:
    """Fetch a ready-made model or a judge, and check its kind."""
    input:
        local_copy=job.files_in("weights"),
        stale=job.what_changed,
    output:
        receipt=update("work/checkpoints/{key}.json"),
    wildcard_constraints:
        **job.wildcard_constraints,
    log:
        "logs/checkpoint/{key}.log",
    threads: job.one_thread
    resources:
        mem_mb=job.megabytes(2000),
    priority: 3
    localrule: job.needs_network
    retries: 0
    conda:
        "../../envs/showtell.yaml"
    params:
        showtell=job.showtell,
    shell:
        "{params.showtell} stage checkpoint --out {output.receipt:q}"
        " --log {log:q} --threads {threads}"


job = JobsOf(pipeline, "unseen")


rule unseen:
    """If a detector was trained on COCO, fetch the list of the images that it never saw."""
    input:
        weights=job.output_of("weights"),
        local_copy=job.files_in("val2017"),
        stale=job.what_changed,
    output:
        receipt=update("work/{dataset}/unseen/{extractor}.json"),
    wildcard_constraints:
        **job.wildcard_constraints,
    log:
        "logs/{dataset}/unseen/{extractor}.log",
    threads: job.one_thread
    resources:
        mem_mb=job.megabytes(1000),
    priority: 3
    localrule: job.needs_network
    retries: 0
    conda:
        "../../envs/showtell.yaml"
    params:
        showtell=job.showtell,
    shell:
        "{params.showtell} stage unseen --out {output.receipt:q}"
        " --log {log:q} --threads {threads}"


job = JobsOf(pipeline, "spice_jars")


rule spice_jars:
    """Fetch the jars that SPICE needs."""
    input:
        stale=job.what_changed,
    output:
        receipt=update("work/spice.json"),
    log:
        "logs/spice_jars.log",
    threads: job.one_thread
    resources:
        mem_mb=job.megabytes(1000),
    localrule: job.needs_network
    retries: 0
    conda:
        "../../envs/showtell.yaml"
    params:
        showtell=job.showtell,
    shell:
        "{params.showtell} stage spice_jars --out {output.receipt:q}"
        " --log {log:q} --threads {threads}"
