# From captions and features to model folders. Runs live under work/saved and are linked from there.


rule word_vectors:
    """Fetch pretrained word vectors."""
    output:
        "work/vectors/{recipe}.json",
    log:
        "logs/word_vectors/{recipe}.log",
    params:
        settings=plan.models.vectors_settings,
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
        "{plan.stage} fetch.word_vectors {params.settings:q} --log {log:q} --threads {threads}"
        " --out {output:q}"


rule tokens:
    """Tokenise the captions, build the vocabulary, and bucket by length."""
    input:
        unpack(plan.models.tokens_inputs),
        captions="work/{dataset}/captions.json",
    output:
        "work/{dataset}/tokens/{recipe}.json",
    log:
        "logs/{dataset}/tokens/{recipe}.log",
    params:
        settings=plan.models.tokens_settings,
    threads: need.light
    resources:
        mem_mb=need.memory(1500, 20),
        runtime=need.minutes(0.1),
    priority: 1
    retries: 0
    conda:
        ENVIRONMENT
    shell:
        "{plan.stage} tokens {params.settings:q} --log {log:q} --threads {threads}"
        " --captions {input.captions:q} --out {output:q}"


rule same_words:
    """Check, before they train, that an ensemble's members share their words."""
    input:
        unpack(plan.models.same_words_inputs),
    output:
        "work/{dataset}/same_words/{model}.json",
    log:
        "logs/{dataset}/same_words/{model}.log",
    params:
        settings=plan.models.same_words_settings,
    threads: need.light
    resources:
        mem_mb=need.memory(1000, 10),
        runtime=30,
    priority: 1
    retries: 0
    conda:
        ENVIRONMENT
    shell:
        "{plan.stage} fit.words {params.settings:q} --log {log:q} --threads {threads}"
        " --sources {input.sources:q} --out {output:q}"


rule same_features:
    """Check, before extraction, that a given model reads this extractor's features."""
    input:
        unpack(plan.models.same_features_inputs),
    output:
        "work/{dataset}/same_features/{recipe}.json",
    log:
        "logs/{dataset}/same_features/{recipe}.log",
    params:
        settings=plan.models.same_features_settings,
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
        "{plan.stage} fit.features {params.settings:q} --log {log:q} --threads {threads}"
        " --weights {input.weights:q} --out {output:q}"


rule train:
    """Train with cross-entropy, or by hard attention's rule."""
    input:
        unpack(plan.models.xe_inputs),
    output:
        directory("work/{dataset}/xe/{recipe}-seed{seed,[0-9]+}"),
    log:
        "logs/{dataset}/train/{recipe}-seed{seed}.log",
    params:
        settings=plan.models.xe_settings,
    threads: need.heavy
    resources:
        mem_mb=need.memory(5000, 20),
        runtime=need.minutes(10),
        gpu=need.gpu,
    conda:
        ENVIRONMENT
    shell:
        "{plan.stage} train.xe {params.settings:q} --log {log:q} --threads {threads}"
        " --tokens {input.tokens:q} --features {input.features:q} --vectors {input.vectors:q}"
        " --save-seconds {plan.catalog.top.save_seconds} --device {plan.catalog.top.device}"
        " --out {output:q}"


rule scst:
    """Go on with self-critical training."""
    input:
        unpack(plan.models.scst_inputs),
    output:
        directory("work/{dataset}/scst/{model}"),
    log:
        "logs/{dataset}/scst/{model}.log",
    params:
        settings=plan.models.scst_settings,
    threads: need.heavy
    resources:
        mem_mb=need.memory(5000, 24),
        runtime=need.minutes(20),
        gpu=need.gpu,
    conda:
        ENVIRONMENT
    shell:
        "{plan.stage} train.scst {params.settings:q} --log {log:q} --threads {threads}"
        " --origin {input.origin:q} --tokens {input.tokens:q} --features {input.features:q}"
        " --save-seconds {plan.catalog.top.save_seconds} --device {plan.catalog.top.device}"
        " --out {output:q}"


rule model:
    """Publish the weights with their vocabulary and settings."""
    input:
        unpack(plan.models.model_inputs),
    output:
        directory("models/{dataset}_{model}"),
    log:
        "logs/{dataset}/model/{model}.log",
    params:
        settings=plan.models.model_settings,
    threads: need.light
    resources:
        mem_mb=1000,
        runtime=30,
    localrule: True
    retries: 0
    conda:
        ENVIRONMENT
    shell:
        "{plan.stage} publish {params.settings:q} --log {log:q} --threads {threads}"
        " --sources {input.sources:q} --detector {input.detector:q} --out {output:q}"
