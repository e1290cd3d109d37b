# Downloads and manifests. Rules that use the network are local: they run on the login node.
# `retries: 0` keeps a cluster profile's resubmissions for the rules that go on where they stopped.


rule download:
    """Fetch and unpack one published file."""
    output:
        "downloads/{kind,datasets|extractors}/{owner,[^/]+}/{file,[^/]+}.json",
    log:
        "logs/download/{kind}/{owner}/{file}.log",
    params:
        settings=plan.data.download_settings,
    threads: need.light
    resources:
        mem_mb=1000,
        runtime=240,
    localrule: True
    retries: 0
    conda:
        ENVIRONMENT
    shell:
        "{plan.stage} fetch.archive {params.settings:q} --log {log:q} --threads {threads}"
        " --out {output:q}"


rule download_photos:
    """Fetch photos that each have their own address."""
    input:
        unpack(plan.data.captions_inputs),
    output:
        "downloads/datasets/{dataset}/each/photos.json",
    log:
        "logs/{dataset}/download_photos.log",
    params:
        settings=plan.data.download_photos_settings,
    threads: need.light
    resources:
        mem_mb=1000,
        runtime=240,
    localrule: True
    retries: 0
    conda:
        ENVIRONMENT
    shell:
        "{plan.stage} fetch.photos {params.settings:q} --log {log:q} --threads {threads}"
        " --downloads {input.downloads:q} --out {output:q}"


rule scenes:
    """Draw the demo's photos and write their captions."""
    output:
        "work/{dataset}/scenes.json",
    log:
        "logs/{dataset}/scenes.log",
    params:
        settings=plan.data.scenes_settings,
    threads: need.light
    resources:
        mem_mb=1000,
        runtime=30,
    localrule: True
    retries: 0
    conda:
        ENVIRONMENT
    shell:
        "{plan.stage} scenes {params.settings:q} --log {log:q} --threads {threads}"
        " --out {output:q}"


rule captions:
    """List each image's id, split and captions."""
    input:
        unpack(plan.data.captions_inputs),
    output:
        "work/{dataset}/captions.json",
    log:
        "logs/{dataset}/captions.log",
    params:
        settings=plan.data.captions_settings,
    threads: need.light
    resources:
        mem_mb=need.memory(1000, 20),
        runtime=need.minutes(0.1),
    priority: 3
    retries: 0
    conda:
        ENVIRONMENT
    shell:
        "{plan.stage} manifest.captions {params.settings:q} --log {log:q} --threads {threads}"
        " --downloads {input.downloads:q} --out {output:q}"


rule photos:
    """Find and check every photo."""
    input:
        unpack(plan.data.photos_inputs),
    output:
        "work/{dataset}/photos.json",
    log:
        "logs/{dataset}/photos.log",
    params:
        settings=plan.data.photos_settings,
    threads: need.heavy
    resources:
        mem_mb=need.memory(2000, 20),
        runtime=need.minutes(0.5),
    priority: 2
    retries: 0
    conda:
        ENVIRONMENT
    shell:
        "{plan.stage} manifest.photos {params.settings:q} --log {log:q} --threads {threads}"
        " --downloads {input.downloads:q} --out {output:q}"
