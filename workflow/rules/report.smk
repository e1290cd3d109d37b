# From model folders to captions, scores and pages.


rule decode:
    """Caption a split by beam search."""
    input:
        unpack(plan.reports.decode_inputs),
    output:
        "work/{dataset}/decoded/{model}/{split}.json",
    log:
        "logs/{dataset}/decode/{model}/{split}.log",
    params:
        settings=plan.reports.decode_settings,
    threads: need.heavy
    resources:
        mem_mb=need.memory(4000, 10),
        runtime=need.minutes(0.5),
        gpu=need.gpu,
    retries: 0
    conda:
        ENVIRONMENT
    shell:
        "{plan.stage} decode {params.settings:q} --log {log:q} --threads {threads}"
        " --model {input.model:q} --captions {input.captions:q} --features {input.features:q}"
        " --detections {input.detections:q} --device {plan.catalog.top.device} --out {output:q}"


rule predictions:
    """Write the test captions in COCO's results format."""
    input:
        decoded="work/{dataset}/decoded/{model}/test.json",
    output:
        "reports/{dataset}_{model}/predictions.json",
    log:
        "logs/{dataset}/predictions/{model}.log",
    params:
        settings=job_settings(1),
    threads: need.light
    resources:
        mem_mb=1000,
        runtime=30,
    localrule: True
    retries: 0
    conda:
        ENVIRONMENT
    shell:
        "{plan.stage} score.predictions {params.settings:q} --log {log:q} --threads {threads}"
        " --decoded {input.decoded:q} --out {output:q}"


rule spice_jars:
    """Fetch the jars that SPICE needs."""
    output:
        "work/spice.json",
    log:
        "logs/spice_jars.log",
    params:
        settings=plan.reports.jars_settings,
    threads: need.light
    resources:
        mem_mb=1000,
        runtime=30,
    localrule: True
    retries: 0
    conda:
        ENVIRONMENT
    shell:
        "{plan.stage} fetch.jars {params.settings:q} --log {log:q} --threads {threads}"
        " --out {output:q}"


rule score:
    """Score the test split."""
    input:
        unpack(plan.reports.score_inputs),
        predictions="reports/{dataset}_{model}/predictions.json",
    output:
        out="reports/{dataset}_{model}.json",
        per_image="reports/{dataset}_{model}/per_image.json",
        counts="work/{dataset}/counts/{model}.npz",
    log:
        "logs/{dataset}/score/{model}/test.log",
    params:
        settings=plan.reports.score_settings,
    threads: need.heavy
    resources:
        mem_mb=need.memory(6000, 30),
        runtime=need.scoring_minutes,
    retries: 0
    conda:
        ENVIRONMENT
    shell:
        "{plan.stage} score {params.settings:q} --log {log:q} --threads {threads}"
        " --model {input.model:q} --decoded {input.decoded:q} --captions {input.captions:q}"
        " --training-captions {input.training_captions:q} --per-image {output.per_image:q}"
        " --counts {output.counts:q} --out {output.out:q}"


rule score_val:
    """Score the validation split."""
    input:
        unpack(plan.reports.score_inputs),
    output:
        "reports/{dataset}_{model}/{split,val}.json",
    log:
        "logs/{dataset}/score/{model}/{split}.log",
    params:
        settings=plan.reports.score_settings,
    threads: need.heavy
    resources:
        mem_mb=need.memory(6000, 30),
        runtime=need.scoring_minutes,
    retries: 0
    conda:
        ENVIRONMENT
    shell:
        "{plan.stage} score {params.settings:q} --log {log:q} --threads {threads}"
        " --model {input.model:q} --decoded {input.decoded:q} --captions {input.captions:q}"
        " --training-captions {input.training_captions:q} --out {output:q}"


rule page:
    """Show one model's scores, curves and attention."""
    input:
        unpack(plan.reports.page_inputs),
        report="reports/{dataset}_{model}.json",
        per_image="reports/{dataset}_{model}/per_image.json",
        decoded="work/{dataset}/decoded/{model}/test.json",
    output:
        "reports/{dataset}_{model}.html",
    log:
        "logs/{dataset}/page/{model}.log",
    params:
        settings=job_settings(1),
    threads: need.light
    resources:
        mem_mb=need.memory(3000, 10),
        runtime=30,
    retries: 0
    conda:
        ENVIRONMENT
    shell:
        "{plan.stage} page {params.settings:q} --log {log:q} --threads {threads}"
        " --report {input.report:q} --per-image {input.per_image:q} --decoded {input.decoded:q}"
        " --model {input.model:q} --captions {input.captions:q} --features {input.features:q}"
        " --detections {input.detections:q} --photos {input.photos:q} --out {output:q}"


rule compare:
    """Set the models under `compare:` side by side."""
    input:
        unpack(plan.reports.compare_inputs),
        captions="work/{dataset}/captions.json",
    output:
        out="reports/{dataset}.html",
        table="reports/{dataset}.csv",
    log:
        "logs/{dataset}/compare.log",
    params:
        settings=plan.reports.compare_settings,
    threads: need.light
    resources:
        mem_mb=need.memory(2000, 10),
        runtime=30,
    retries: 0
    conda:
        ENVIRONMENT
    shell:
        "{plan.stage} compare {params.settings:q} --log {log:q} --threads {threads}"
        " --reports {input.reports:q} --counts {input.counts:q} --decoded {input.decoded:q}"
        " --captions {input.captions:q} --photos {input.photos:q} --table {output.table:q}"
        " --out {output.out:q}"
