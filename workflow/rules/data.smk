# From the user's captions and photos, or downloaded ones, to lists of both.

job = JobsOf(pipeline, "unpack")


rule unpack:
    """Take the photos out of Parquet files."""
    input:
        captions=job.files_in("captions"),
        stale=job.what_changed,
    output:
        receipt=update("work/{dataset}/unpacked.json"),
    wildcard_constraints:
        **job.wildcard_constraints,
    log:
        "logs/{dataset}/unpack.log",
    threads: job.one_thread
    resources:
        mem_mb=job.megabytes(3000),
        runtime=job.minutes(15, per_1000_images=0.5),
    conda:
        "../../envs/showtell.yaml"
    params:
        showtell=job.showtell,
    shell:
        "{params.showtell} stage unpack --out {output.receipt:q}"
        " --log {log:q} --threads {threads}"


job = JobsOf(pipeline, "captions")


rule captions:
    """List each image's id, split and captions.

    It runs again when a caption, an image's name or a split has changed.
    """
    input:
        captions=job.files_in("captions", "root"),
        split_lists=job.files_in("splits"),
        images=job.files_in("images"),
        downloads=job.output_of("download", "scenes"),
        stale=job.what_changed,
    output:
        listed=update("work/{dataset}/captions.json"),
    wildcard_constraints:
        **job.wildcard_constraints,
    log:
        "logs/{dataset}/captions.log",
    threads: job.one_thread
    resources:
        mem_mb=job.megabytes(1000, per_1000_images=20),
        runtime=job.minutes(15, per_1000_images=0.1),
    priority: 3
    conda:
        "../../envs/showtell.yaml"
    params:
        showtell=job.showtell,
    shell:
        "{params.showtell} stage captions --out {output.listed:q}"
        " --log {log:q} --threads {threads}"


job = JobsOf(pipeline, "photos")


rule photos:
    """Find and check every photo.

    It runs again when a photo was added, replaced, removed or moved, but not for an edited caption.
    """
    input:
        captions=job.files_in("captions", "root"),
        split_lists=job.files_in("splits"),
        images=job.files_in("images"),
        downloads=job.output_of("download", "download_photos", "scenes", "unpack"),
        stale=job.what_changed,
    output:
        listed=update("work/{dataset}/photos.json"),
    wildcard_constraints:
        **job.wildcard_constraints,
    log:
        "logs/{dataset}/photos.log",
    benchmark:
        "logs/{dataset}/photos.tsv"
    threads: job.many_threads
    resources:
        mem_mb=job.megabytes(2000, per_1000_images=20),
        runtime=job.minutes(15, per_1000_images=0.5),
    priority: 2
    conda:
        "../../envs/showtell.yaml"
    params:
        showtell=job.showtell,
    shell:
        "{params.showtell} stage photos --out {output.listed:q}"
        " --log {log:q} --threads {threads}"
