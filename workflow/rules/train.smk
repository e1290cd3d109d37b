# From captions and features to model folders. A {key} is the start of a job's key, so models that
# differ only in later steps share the job. Runs are saved under work/saved, and linked from there.

job = JobsOf(pipeline, "tokens")


rule tokens:
    """Tokenise the captions, build the vocabulary, and bucket by length."""
    input:
        captions=job.output_of("captions"),
        init_from=job.files_in("init_from"),  # whose vocabulary is kept
        stale=job.what_changed,
    output:
        tokens=update("work/{dataset}/tokens/{key}.json"),
    wildcard_constraints:
        **job.wildcard_constraints,
    log:
        "logs/{dataset}/tokens/{key}.log",
    threads: job.one_thread
    resources:
        mem_mb=job.megabytes(1500, per_1000_images=20),
        runtime=job.minutes(15, per_1000_images=0.1),
    priority: 1
    conda:
        "../../envs/showtell.yaml"
    params:
        showtell=job.showtell,
    shell:
        "{params.showtell} stage tokens --out {output.tokens:q}"
        " --log {log:q} --threads {threads}"


job = JobsOf(pipeline, "train")


rule train:
    """Train with cross-entropy, or by hard attention's rule.

    It runs again if the content of the captions, the photos, the extractor's weights, the word
    vectors, the `init_from` model or the user's network has changed; or a setting of the data set
    or the extractor; or the model's `seed`, `network`, `text` or `train`; or, of `decode`, just
    `length_penalty` and `no_repeat`, which validation reads. After a change to the test split
    alone, it finds its saved run and ends at once. Forcing it always trains anew.
    """
    input:
        tokens=job.output_of("tokens"),
        features=job.output_of("store"),
        word_vectors=job.output_of("word_vectors"),
        init_from=job.files_in("init_from"),
        network=job.files_in("network.source"),  # if the network is the user's own
        passed=job.output_of("check_network", "same_features"),
        checks=job.checks,
        stale=job.what_changed,
    output:
        run=update(directory("work/{dataset}/xe/{key}-seed{seed}")),
    wildcard_constraints:
        **job.wildcard_constraints,
    log:
        "logs/{dataset}/train/{key}.{seed}.log",
    benchmark:
        "logs/{dataset}/train/{key}.{seed}.tsv"
    threads: job.many_threads
    resources:
        mem_mb=job.megabytes(5000, per_1000_images=20),
        runtime=job.minutes(15, per_1000_images=10),
        gpu=job.gpus,
        nodes=1,  # for all its processes
    conda:
        "../../envs/showtell.yaml"
    params:
        showtell=job.showtell,
    shell:
        "{params.showtell} stage train --out {output.run:q}"
        " --log {log:q} --threads {threads}"


job = JobsOf(pipeline, "scst")


rule scst:
    """Go on with self-critical training.

    It runs again after `train`, and with a change to the model's `scst`.
    """
    input:
        start=job.output_of("train"),
        tokens=job.output_of("tokens"),
        features=job.output_of("store"),
        network=job.files_in("network.source"),  # if the network is the user's own
        checks=job.checks,
        stale=job.what_changed,
    output:
        run=update(directory("work/{dataset}/scst/{key}-seed{seed}")),
    wildcard_constraints:
        **job.wildcard_constraints,
    log:
        "logs/{dataset}/scst/{key}.{seed}.log",
    benchmark:
        "logs/{dataset}/scst/{key}.{seed}.tsv"
    threads: job.many_threads
    resources:
        mem_mb=job.megabytes(5000, per_1000_images=24),
        runtime=job.minutes(15, per_1000_images=20),
        gpu=job.gpus,
        nodes=1,  # for all its processes
    conda:
        "../../envs/showtell.yaml"
    params:
        showtell=job.showtell,
    shell:
        "{params.showtell} stage scst --out {output.run:q}"
        " --log {log:q} --threads {threads}"


job = JobsOf(pipeline, "neighbours")


rule neighbours:
    """Index the training photos and their captions, for a consensus or `nearest`."""
    input:
        captions=job.output_of("captions"),
        features=job.output_of("store"),
        given_model=job.files_in("weights"),  # for its `text.captions_per_image`
        stale=job.what_changed,
    output:
        neighbours=update(directory("work/{dataset}/neighbours/{key}")),
    wildcard_constraints:
        **job.wildcard_constraints,
    log:
        "logs/{dataset}/neighbours/{key}.log",
    threads: job.one_thread
    resources:
        mem_mb=job.megabytes(1500, per_1000_images=20),
        runtime=job.minutes(15, per_1000_images=0.5),
    conda:
        "../../envs/showtell.yaml"
    params:
        showtell=job.showtell,
    shell:
        "{params.showtell} stage neighbours --out {output.neighbours:q}"
        " --log {log:q} --threads {threads}"


job = JobsOf(pipeline, "model")


rule model:
    """Publish the weights with their vocabulary and settings, and fit their confidence."""
    input:
        trained=job.output_of("train", "scst"),
        members=job.output_of("model"),  # of an ensemble
        given_model=job.files_in("weights"),
        neighbours=job.output_of("neighbours"),
        detector=job.output_of("weights"),  # for constraints, or for a given model's photos
        captions=job.output_of("captions"),  # for the confidence, as the next two are
        features=job.output_of("store"),
        network=job.files_in("network.source"),
        passed=job.output_of("same_words", "same_features", "check_network"),
        stale=job.what_changed,
    output:
        folder=update(directory("models/{dataset}_{model}")),
    wildcard_constraints:
        **job.wildcard_constraints,
    log:
        "logs/{dataset}/model/{model}.log",
    benchmark:
        "logs/{dataset}/model/{model}.tsv"
    threads: job.many_threads
    resources:
        mem_mb=job.megabytes(4000, per_1000_images=10),
        runtime=job.minutes(30),
        gpu=job.gpus,
    conda:
        "../../envs/showtell.yaml"
    params:
        showtell=job.showtell,
    shell:
        "{params.showtell} stage model --out {output.folder:q}"
        " --log {log:q} --threads {threads}"
