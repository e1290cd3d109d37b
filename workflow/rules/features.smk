# From photos to feature stores. Shards write to shelves under work/saved, and output receipts.


rule weights:
    """Fetch an extractor's weights, and record their identity."""
    output:
        "work/weights/{extractor}.json",
    log:
        "logs/weights/{extractor}.log",
    params:
        settings=plan.features.weights_settings,
    threads: need.light
    resources:
        mem_mb=1000,
        runtime=30,
    localrule: True
    priority: 3
    retries: 0
    conda:
        ENVIRONMENT
    shell:
        "{plan.stage} fetch.weights {params.settings:q} --log {log:q} --threads {threads}"
        " --out {output:q}"


rule crop:
    """Resize and crop a shard of the photos."""
    input:
        unpack(plan.features.crop_inputs),
        photos="work/{dataset}/photos.json",
    output:
        "work/{dataset}/crops/{crop,[^/]+}/{shard}.json",
    log:
        "logs/{dataset}/crop/{crop}/{shard}.log",
    params:
        settings=plan.features.crop_settings,
    threads: need.heavy
    resources:
        mem_mb=3000,
        runtime=need.minutes(2),
    conda:
        ENVIRONMENT
    shell:
        "{plan.stage} extract.crop {params.settings:q} --log {log:q} --threads {threads}"
        " --photos {input.photos:q} --weights {input.weights:q} --out {output:q}"


rule extract_grid:
    """Run a backbone over a shard of the crops."""
    input:
        unpack(plan.features.grid_inputs),
        weights="work/weights/{extractor}.json",
    output:
        "work/{dataset}/grids/{extractor}/{shard}.json",
    log:
        "logs/{dataset}/extract_grid/{extractor}/{shard}.log",
    params:
        settings=plan.features.grid_settings,
        python=plan.interpreter,
    threads: need.heavy
    resources:
        mem_mb=6000,
        runtime=need.minutes(5),
        gpu=need.gpu,
    conda:
        ENVIRONMENT
    shell:
        "{plan.stage} extract.grid {params.settings:q} --log {log:q} --threads {threads}"
        " --crops {input.crops:q} --weights {input.weights:q} --python {params.python:q}"
        " --device {plan.catalog.top.device} --out {output:q}"


rule extract_regions:
    """Run a detector over a shard of the photos."""
    input:
        photos="work/{dataset}/photos.json",
        weights="work/weights/{extractor}.json",
    output:
        "work/{dataset}/regions/{extractor}/{shard}.json",
    log:
        "logs/{dataset}/extract_regions/{extractor}/{shard}.log",
    params:
        settings=plan.features.extract_settings,
        python=plan.interpreter,
    threads: need.heavy
    resources:
        mem_mb=8000,
        runtime=need.minutes(15),
        gpu=need.gpu,
    conda:
        plan.detector_environment
    shell:
        "{plan.stage} extract.regions {params.settings:q} --log {log:q} --threads {threads}"
        " --photos {input.photos:q} --weights {input.weights:q} --python {params.python:q}"
        " --device {plan.catalog.top.device} --out {output:q}"


rule detect:
    """Run a detector over the split that is decoded under constraints."""
    input:
        photos="work/{dataset}/photos.json",
        captions="work/{dataset}/captions.json",
        weights="work/weights/{extractor}.json",
    output:
        "work/{dataset}/detections/{split}/{extractor}.h5",
    log:
        "logs/{dataset}/detect/{split}/{extractor}.log",
    params:
        settings=plan.features.extract_settings,
        python=plan.interpreter,
    threads: need.heavy
    resources:
        mem_mb=8000,
        runtime=need.minutes(2),
        gpu=need.gpu,
    conda:
        plan.detector_environment
    shell:
        "{plan.stage} extract.detections {params.settings:q} --log {log:q} --threads {threads}"
        " --photos {input.photos:q} --captions {input.captions:q} --weights {input.weights:q}"
        " --python {params.python:q} --device {plan.catalog.top.device} --out {output:q}"


rule import_features:
    """Read features that were extracted elsewhere."""
    input:
        unpack(plan.features.import_inputs),
    output:
        "work/{dataset}/imported/{extractor}.json",
    log:
        "logs/{dataset}/import_features/{extractor}.log",
    params:
        settings=plan.features.import_settings,
    threads: need.light
    resources:
        mem_mb=need.memory(1500, 20),
        runtime=need.minutes(1),
    retries: 0
    conda:
        ENVIRONMENT
    shell:
        "{plan.stage} import_features {params.settings:q} --log {log:q} --threads {threads}"
        " --downloads {input.downloads:q} --published {input.published:q} --out {output:q}"


rule store:
    """Gather the shards into one HDF5 file."""
    input:
        unpack(plan.features.store_inputs),
    output:
        "features/{dataset}/{extractor}.h5",
    log:
        "logs/{dataset}/store/{extractor}.log",
    params:
        settings=job_settings(1),
    threads: need.light
    resources:
        mem_mb=need.memory(1000, 5),
        runtime=need.minutes(1),
    retries: 0
    conda:
        ENVIRONMENT
    shell:
        "{plan.stage} extract.store {params.settings:q} --log {log:q} --threads {threads}"
        " --receipts {input.receipts:q} --out {output:q}"
