# From captions to scores, pages and comparisons. `snakemake --report` gathers those marked `report`.

job = JobsOf(pipeline, "score")


rule score:
    """Score the test split."""
    input:
        decoded=job.output_of("decode"),
        references=job.output_of("captions"),
        model=job.output_of("model"),
        evidence=job.output_of("evidence"),
        unseen=job.output_of("unseen"),
        photos=job.output_of("photos"),  # for clipscore
        jars=job.output_of("spice_jars"),
        predictions=job.output_of("predictions"),
        stale=job.what_changed,
    output:
        scores=report(
            update("reports/{dataset}_{model}.json"),
            category="Scores",
            labels={"data set": "{dataset}", "model": "{model}"},
        ),
        per_image=update("reports/{dataset}_{model}/per_image.json"),
        counts=update("reports/{dataset}_{model}/details/counts.npz"),
    wildcard_constraints:
        **job.wildcard_constraints,
    log:
        "logs/{dataset}/score/{model}.log",
    benchmark:
        "logs/{dataset}/score/{model}.tsv"
    threads: job.many_threads
    resources:
        mem_mb=job.megabytes(6000, per_1000_images=30),
        runtime=job.scoring_minutes,
    conda:
        "../../envs/showtell.yaml"
    params:
        showtell=job.showtell,
    shell:
        "{params.showtell} stage score --out {output.scores:q}"
        " --log {log:q} --threads {threads}"


job = JobsOf(pipeline, "score_val")


rule score_val:
    """Score the validation split."""
    input:
        decoded=job.output_of("decode"),
        references=job.output_of("captions"),
        model=job.output_of("model"),
        evidence=job.output_of("evidence"),
        unseen=job.output_of("unseen"),
        photos=job.output_of("photos"),  # for clipscore
        jars=job.output_of("spice_jars"),
        stale=job.what_changed,
    output:
        scores=report(
            update("reports/{dataset}_{model}/val.json"),
            category="Validation scores",
            labels={"data set": "{dataset}", "model": "{model}"},
        ),
        counts=update("reports/{dataset}_{model}/details/val-counts.npz"),
    wildcard_constraints:
        **job.wildcard_constraints,
    log:
        "logs/{dataset}/score_val/{model}.log",
    benchmark:
        "logs/{dataset}/score_val/{model}.tsv"
    threads: job.many_threads
    resources:
        mem_mb=job.megabytes(6000, per_1000_images=30),
        runtime=job.scoring_minutes,
    conda:
        "../../envs/showtell.yaml"
    params:
        showtell=job.showtell,
    shell:
        "{params.showtell} stage score_val --out {output.scores:q}"
        " --log {log:q} --threads {threads}"


job = JobsOf(pipeline, "page")


rule page:
    """Show one model's scores, curves and attention."""
    input:
        scores=job.output_of("score"),
        decoded=job.output_of("decode"),
        model=job.output_of("model"),
        captions=job.output_of("captions"),
        photos=job.output_of("photos"),
        stale=job.what_changed,
    output:
        page=report(
            update("reports/{dataset}_{model}.html"),
            category="Models",
            labels={"data set": "{dataset}", "model": "{model}"},
        ),
    wildcard_constraints:
        **job.wildcard_constraints,
    log:
        "logs/{dataset}/page/{model}.log",
    threads: job.one_thread
    resources:
        mem_mb=job.megabytes(3000, per_1000_images=10),
        runtime=job.minutes(30),
    conda:
        "../../envs/showtell.yaml"
    params:
        showtell=job.showtell,
    shell:
        "{params.showtell} stage page --out {output.page:q}"
        " --log {log:q} --threads {threads}"


job = JobsOf(pipeline, "curves")


rule curves:
    """Draw the training curves as a PDF."""
    input:
        model=job.output_of("model"),
        stale=job.what_changed,
    output:
        figure=report(
            update("reports/{dataset}_{model}/curves.pdf"),
            category="Training curves",
            labels={"data set": "{dataset}", "model": "{model}"},
        ),
    wildcard_constraints:
        **job.wildcard_constraints,
    log:
        "logs/{dataset}/curves/{model}.log",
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
        "{params.showtell} stage curves --out {output.figure:q}"
        " --log {log:q} --threads {threads}"


job = JobsOf(pipeline, "compare")


rule compare:
    """Set the models under `compare:` side by side."""
    input:
        scores=job.output_of("score", "score_val"),
        decoded=job.output_of("decode"),
        pages=job.output_of("page"),
        captions=job.output_of("captions"),
        photos=job.output_of("photos"),
        stale=job.what_changed,
    output:
        page=report(
            update("reports/{comparison}.html"),
            category="Comparisons",
            labels={"comparison": "{comparison}", "form": "page"},
        ),
        table=report(
            update("reports/{comparison}.csv"),
            category="Comparisons",
            labels={"comparison": "{comparison}", "form": "CSV"},
        ),
        latex=report(
            update("reports/{comparison}.tex"),
            category="Comparisons",
            labels={"comparison": "{comparison}", "form": "LaTeX"},
        ),
    wildcard_constraints:
        **job.wildcard_constraints,
    log:
        "logs/compare/{comparison}.log",
    threads: job.one_thread
    resources:
        mem_mb=job.megabytes(2000, per_1000_images=10),
        runtime=job.minutes(30),
    conda:
        "../../envs/showtell.yaml"
    params:
        showtell=job.showtell,
    shell:
        "{params.showtell} stage compare --out {output.page:q}"
        " --log {log:q} --threads {threads}"


job = JobsOf(pipeline, "audit")


rule audit:
    """List a data set's likely mistakes: captions that do not fit, copies, and odd photos."""
    input:
        captions=job.output_of("captions"),
        features=job.output_of("store"),
        photos=job.output_of("photos"),
        stale=job.what_changed,
    output:
        page=report(
            update("reports/{dataset}/audit.html"),
            category="Audits",
            labels={"data set": "{dataset}", "form": "page"},
        ),
        table=report(
            update("reports/{dataset}/audit.csv"),
            category="Audits",
            labels={"data set": "{dataset}", "form": "CSV"},
        ),
    wildcard_constraints:
        **job.wildcard_constraints,
    log:
        "logs/{dataset}/audit.log",
    threads: job.many_threads
    resources:
        mem_mb=job.megabytes(2000, per_1000_images=50),
        runtime=job.minutes(20, per_1000_images=1),
    conda:
        "../../envs/showtell.yaml"
    params:
        showtell=job.showtell,
    shell:
        "{params.showtell} stage audit --out {output.page:q}"
        " --log {log:q} --threads {threads}"
