# Written by `coterie init` from src/coterie/stages.py: change that file, then run it again.
# `check` fingerprints the data and each stage's code into results/inputs/.
stages:
  check:
    cmd: python pipelines/stage.py check --out results/
    always_changed: true
    outs:
      - results/inputs: {persist: true}
  prepare:
    cmd: python pipelines/stage.py prepare --out results/
    params: [study, seed, data, pool.from_mlflow]
    deps:
      - results/inputs/code-prepare.json
      - results/inputs/data.json
    outs:
      - results/data
  explore:
    cmd: python pipelines/stage.py explore --out results/
    params: [seed, data, pool, references, preliminary]
    deps:
      - results/inputs/code-explore.json
      - results/inputs/data.json
      - results/data
    outs:
      - results/preliminary.json
  predict:
    cmd: python pipelines/stage.py predict --out results/
    params: [study, seed, pool]
    deps:
      - results/inputs/code-predict.json
      - results/data
    outs:
      - results/predictions.npz
      - results/pool
  measure:
    cmd: python pipelines/stage.py measure --out results/
    params: [seed, pool, search.costs, search.max_latency_ms]
    deps:
      - results/inputs/code-measure.json
      - results/data
      - results/predictions.npz
      - results/pool
    outs:
      - results/costs.json
  references:
    cmd: python pipelines/stage.py references --out results/
    params: [seed, references, search.metric, search.positive, search.miss_cost, search.min_precision, search.min_recall]
    deps:
      - results/inputs/code-references.json
      - results/data
      - results/predictions.npz
    outs:
      - results/references
  search:
    foreach: ${methods}
    do:
      cmd: python pipelines/stage.py search@${item} --out results/
      params: [seed, search]
      deps:
        - results/inputs/code-search.json
        - results/data/about.json
        - results/predictions.npz
        - results/costs.json
      outs:
        - results/methods/${item}
  tune:
    cmd: python pipelines/stage.py tune --out results/
    params: [seed, members]
    deps:
      - results/inputs/code-tune.json
      - results/inputs/tasks.json
    outs:
      - results/members
  fuse:
    cmd: python pipelines/stage.py fuse --out results/
    params: [fusion]
    deps:
      - results/inputs/code-fuse.json
      - results/members
    outs:
      - results/rules.json
    metrics:
      - results/fusion.json: {cache: false}
  summarise:
    cmd: python pipelines/stage.py summarise --out results/
    params: [methods]
    deps:
      - results/inputs/code-summarise.json
      - results/data/about.json
      - results/references
      - results/methods
    metrics:
      - results/selection.json: {cache: false}
      - results/by-method: {cache: false}
    plots:
      - results/plots/fronts.csv: {cache: false, x: cardinality, y: validation_score, template: pipelines/by-method.json}
      - results/plots/curves.csv: {cache: false, x: evaluated, y: best_score, template: pipelines/by-method.json}
  ship:
    cmd: python pipelines/stage.py ship --out results/
    params: [study, seed, pool, methods, search, model.rule]
    deps:
      - results/inputs/code-ship.json
      - results/data
      - results/predictions.npz
      - results/pool
      - results/costs.json
      - results/methods
    outs:
      - results/model.skops
      - results/model.json
      - results/tested.npz
  report:
    cmd: python pipelines/stage.py report --out results/
    params: [study, seed, data, pool, references, methods, search, preliminary, members, fusion, model]
    deps:
      - results/inputs/code-report.json
      - results/data/about.json
      - results/costs.json
      - results/references
      - results/methods
      - results/model.json
      - results/tested.npz
      - results/preliminary.json
      - results/rules.json
    outs:
      - results/report.html
      - results/figures
      - results/study.json
  track:
    cmd: python pipelines/stage.py track --out results/
    always_changed: true
    deps:
      - results/selection.json
      - results/study.json
