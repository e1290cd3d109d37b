# From photos to feature stores. A shard adds to the crops or rows under work/saved, where each lies
# under its photo's digest, and outputs a receipt. So only new and changed photos cost anything.

job = JobsOf(pipeline, "crop")


rule crop:
    """Resize and crop a shard of the photos."""
    input:
        photos=job.output_of("photos"),
        weights=job.output_of("weights"),  # if they say how to crop
        checks=job.checks,
        stale=job.what_changed,
    output:
        receipt=update("work/{dataset}/crops/{crop}/{shard}.json"),
    wildcard_constraints:
        **job.wildcard_constraints,
    log:
        "logs/{dataset}/crop/{crop}.{shard}.log",
    benchmark:
        "logs/{dataset}/crop/{crop}.{shard}.tsv"
    threads: job.many_threads
    resources:
        mem_mb=job.megabytes(3000),
        runtime=job.minutes(15, per_1000_images=2),
    conda:
        "../../envs/showtell.yaml"
    params:
        showtell=job.showtell,
    shell:
        "{params.showtell} stage crop --out {output.receipt:q}"
        " --log {log:q} --threads {threads}"


job = JobsOf(pipeline, "extract_grid")


rule extract_grid:
    """Run a backbone over a shard of the crops."""
    input:
        crops=job.output_of("crop"),
        weights=job.output_of("weights"),
        stale=job.what_changed,
    output:
        receipt=update("work/{dataset}/grids/{extractor}/{shard}.json"),
    wildcard_constraints:
        **job.wildcard_constraints,
    log:
        "logs/{dataset}/extract_grid/{extractor}.{shard}.log",
    benchmark:
        "logs/{dataset}/extract_grid/{extractor}.{shard}.tsv"
    threads: job.many_threads
    resources:
        mem_mb=job.megabytes(6000),
        runtime=job.minutes(15, per_1000_images=5),
        gpu=job.gpus,
    conda:
        "../../envs/showtell.yaml"
    params:
        showtell=job.showtell,
    shell:
        "{params.showtell} stage extract_grid --out {output.receipt:q}"
        " --log {log:q} --threads {threads}"


job = JobsOf(pipeline, "extract_regions")


rule extract_regions:
    """Run a detector over a shard of the photos."""
    input:
        photos=job.output_of("photos"),
        weights=job.output_of("weights"),
        passed=job.output_of("try_detector"),
        stale=job.what_changed,
    output:
        receipt=update("work/{dataset}/regions/{extractor}/{shard}.json"),
    wildcard_constraints:
        **job.wildcard_constraints,
    log:
        "logs/{dataset}/extract_regions/{extractor}.{shard}.log",
    benchmark:
        "logs/{dataset}/extract_regions/{extractor}.{shard}.tsv"
    threads: job.many_threads
    resources:
        mem_mb=job.megabytes(8000),
        runtime=job.minutes(15, per_1000_images=15),
        gpu=job.gpus,
    conda:
        job.detector_environment
    params:
        showtell=job.showtell,
    shell:
        "{params.showtell} stage extract_regions --out {output.receipt:q}"
        " --log {log:q} --threads {threads}"


job = JobsOf(pipeline, "detect")


rule detect:
    """Run a detector over the split that is decoded under constraints."""
    input:
        photos=job.output_of("photos"),
        captions=job.output_of("captions"),
        weights=job.output_of("weights"),
        passed=job.output_of("try_detector"),
        stale=job.what_changed,
    output:
        detections=update("work/{dataset}/detections/{split}/{extractor}.h5"),
    wildcard_constraints:
        **job.wildcard_constraints,
    log:
        "logs/{dataset}/detect/{split}.{extractor}.log",
    benchmark:
        "logs/{dataset}/detect/{split}.{extractor}.tsv"
    threads: job.many_threads
    resources:
        mem_mb=job.megabytes(8000),
        runtime=job.minutes(15, per_1000_images=2),
        gpu=job.gpus,
    conda:
        job.detector_environment
    params:
        showtell=job.showtell,
    shell:
        "{params.showtell} stage detect --out {output.detections:q}"
        " --log {log:q} --threads {threads}"


job = JobsOf(pipeline, "import_features")


rule import_features:
    """Read features that were extracted elsewhere."""
    input:
        features=job.files_in("from"),
        captions=job.files_in("captions", "root"),
        split_lists=job.files_in("splits"),
        images=job.files_in("images"),
        downloads=job.output_of("download", "scenes"),
        stale=job.what_changed,
    output:
        receipt=update("work/{dataset}/imported/{extractor}.json"),
    wildcard_constraints:
        **job.wildcard_constraints,
    log:
        "logs/{dataset}/import_features/{extractor}.log",
    benchmark:
        "logs/{dataset}/import_features/{extractor}.tsv"
    threads: job.one_thread
    resources:
        mem_mb=job.megabytes(1500, per_1000_images=20),
        runtime=job.minutes(15, per_1000_images=1),
    conda:
        "../../envs/showtell.yaml"
    params:
        showtell=job.showtell,
    shell:
        "{params.showtell} stage import_features --out {output.receipt:q}"
        " --log {log:q} --threads {threads}"


job = JobsOf(pipeline, "store")


rule store:
    """Gather the rows of a data set's photos into one HDF5 file."""
    input:
        receipts=job.output_of("extract_grid", "extract_regions", "import_features"),
        stale=job.what_changed,
    output:
        features=update("features/{dataset}/{extractor}.h5"),
    wildcard_constraints:
        **job.wildcard_constraints,
    log:
        "logs/{dataset}/store/{extractor}.log",
    benchmark:
        "logs/{dataset}/store/{extractor}.tsv"
    threads: job.one_thread
    resources:
        mem_mb=job.megabytes(1000, per_1000_images=5),
        runtime=job.minutes(15, per_1000_images=1),
    conda:
        "../../envs/showtell.yaml"
    params:
        showtell=job.showtell,
    shell:
        "{params.showtell} stage store --out {output.features:q}"
        " --log {log:q} --threads {threads}"
