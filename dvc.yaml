# The pipeline. `coterie run` reads this file too, so a stage lists exactly what it reads.
# Outputs persist: a stage replaces them when it has finished, and a failure leaves them whole.
stages:
  check:
    desc: Refuses bad settings, and notices a data file whose content changed.
    cmd: python pipelines/stage.py check
    always_changed: true
    outs:
      - results/inputs/data.json: {persist: true}
      - results/inputs/tasks.json: {persist: true}

  prepare:
    desc: Features and the four sets.
    cmd: python pipelines/stage.py prepare
    params: [seed, data]
    deps:
      - results/inputs/data.json
      - src/coterie/checks.py
      - src/coterie/arrays.py
      - src/coterie/compiled.py
      - src/coterie/data/cells.py
      - src/coterie/data/contours.py
      - src/coterie/data/features.py
      - src/coterie/data/files.py
      - src/coterie/data/gradients.py
      - src/coterie/data/images.py
      - src/coterie/data/labels.py
      - src/coterie/data/sources.py
      - src/coterie/data/splits.py
      - src/coterie/data/tables.py
      - src/coterie/lanes.py
      - src/coterie/stages.py
      - src/coterie/study/dataset.py
      - src/coterie/study/digits.py
      - src/coterie/study/preparation.py
      - src/coterie/study/running
      - src/coterie/study/settings.py
      - src/coterie/study/sizing.py
    outs:
      - results/data: {persist: true}

  explore:
    desc: The choice of k and subspace size, and the growth with the training set.
    cmd: python pipelines/stage.py explore
    params: [seed, data, pool, references, preliminary]
    deps:
      - results/inputs/data.json
      - results/data
      - src/coterie/checks.py
      - src/coterie/arrays.py
      - src/coterie/compiled.py
      - src/coterie/data/contours.py
      - src/coterie/data/encoding.py
      - src/coterie/data/features.py
      - src/coterie/data/gradients.py
      - src/coterie/data/images.py
      - src/coterie/data/labels.py
      - src/coterie/data/sources.py
      - src/coterie/data/splits.py
      - src/coterie/lanes.py
      - src/coterie/pool/members.py
      - src/coterie/pool/models.py
      - src/coterie/pool/neighbours.py
      - src/coterie/pool/smooth.py
      - src/coterie/pool/subspaces.py
      - src/coterie/pool/tree.py
      - src/coterie/search/inputs.py
      - src/coterie/stages.py
      - src/coterie/study/dataset.py
      - src/coterie/study/digits.py
      - src/coterie/study/outcomes.py
      - src/coterie/study/pools.py
      - src/coterie/study/preliminary.py
      - src/coterie/study/references.py
      - src/coterie/study/running
      - src/coterie/study/settings.py
      - src/coterie/study/sizing.py
      - src/coterie/voting/averages.py
      - src/coterie/voting/scores.py
      - src/coterie/voting/tally.py
      - src/coterie/voting/votes.py
    outs:
      - results/preliminary.json: {persist: true}

  predict:
    desc: The pool's answers on the optimization, validation and test sets.
    cmd: python pipelines/stage.py predict
    params: [seed, pool]
    deps:
      - results/data
      - src/coterie/checks.py
      - src/coterie/arrays.py
      - src/coterie/compiled.py
      - src/coterie/data/contours.py
      - src/coterie/data/encoding.py
      - src/coterie/data/features.py
      - src/coterie/data/gradients.py
      - src/coterie/data/labels.py
      - src/coterie/data/sources.py
      - src/coterie/data/splits.py
      - src/coterie/lanes.py
      - src/coterie/pool
      - src/coterie/stages.py
      - src/coterie/study/dataset.py
      - src/coterie/study/pools.py
      - src/coterie/study/running
      - src/coterie/study/settings.py
      - src/coterie/study/sizing.py
      - src/coterie/voting/scores.py
    outs:
      - results/predictions.npz: {persist: true}

  references:
    desc: The single model, the MLP and the whole pool.
    cmd: python pipelines/stage.py references
    params: [seed, references]
    deps:
      - results/data
      - results/predictions.npz
      - src/coterie/checks.py
      - src/coterie/arrays.py
      - src/coterie/compiled.py
      - src/coterie/data/contours.py
      - src/coterie/data/encoding.py
      - src/coterie/data/features.py
      - src/coterie/data/gradients.py
      - src/coterie/data/labels.py
      - src/coterie/data/sources.py
      - src/coterie/data/splits.py
      - src/coterie/lanes.py
      - src/coterie/pool/members.py
      - src/coterie/pool/models.py
      - src/coterie/pool/neighbours.py
      - src/coterie/pool/smooth.py
      - src/coterie/pool/subspaces.py
      - src/coterie/pool/tree.py
      - src/coterie/search/inputs.py
      - src/coterie/stages.py
      - src/coterie/study/dataset.py
      - src/coterie/study/outcomes.py
      - src/coterie/study/pools.py
      - src/coterie/study/references.py
      - src/coterie/study/running
      - src/coterie/study/settings.py
      - src/coterie/study/sizing.py
      - src/coterie/voting/averages.py
      - src/coterie/voting/scores.py
      - src/coterie/voting/tally.py
      - src/coterie/voting/votes.py
    outs:
      - results/references: {persist: true}

  search:
    foreach: ${methods}
    do:
      desc: One method, with all of its replications.
      cmd: python pipelines/stage.py search@${item}
      params: [seed, search]
      deps:
        - results/predictions.npz
        - src/coterie/checks.py
        - src/coterie/compiled.py
        - src/coterie/data/labels.py
        - src/coterie/data/splits.py
        - src/coterie/lanes.py
        - src/coterie/quiet.py
        - src/coterie/search
        - src/coterie/stages.py
        - src/coterie/study/dataset.py
        - src/coterie/study/outcomes.py
        - src/coterie/study/running
        - src/coterie/study/searches.py
        - src/coterie/study/settings.py
        - src/coterie/voting
      outs:
        - results/methods/${item}: {persist: true}

  tune:
    desc: The fusion study's members, with their probabilities and instabilities.
    cmd: python pipelines/stage.py tune
    params: [seed, members]
    deps:
      - results/inputs/tasks.json
      - src/coterie/checks.py
      - src/coterie/arrays.py
      - src/coterie/compiled.py
      - src/coterie/data/cells.py
      - src/coterie/data/contours.py
      - src/coterie/data/encoding.py
      - src/coterie/data/features.py
      - src/coterie/data/files.py
      - src/coterie/data/gradients.py
      - src/coterie/data/labels.py
      - src/coterie/data/sources.py
      - src/coterie/data/splits.py
      - src/coterie/data/tables.py
      - src/coterie/fusion/instability.py
      - src/coterie/lanes.py
      - src/coterie/pool
      - src/coterie/quiet.py
      - src/coterie/stages.py
      - src/coterie/study/fusion_members.py
      - src/coterie/study/running
      - src/coterie/study/settings.py
      - src/coterie/study/sizing.py
      - src/coterie/study/tasks.py
      - src/coterie/study/tuning.py
    outs:
      - results/members: {persist: true}

  fuse:
    desc: Every rule on those members.
    cmd: python pipelines/stage.py fuse
    params: [fusion]
    deps:
      - results/members
      - src/coterie/checks.py
      - src/coterie/arrays.py
      - src/coterie/compiled.py
      - src/coterie/fusion
      - src/coterie/lanes.py
      - src/coterie/pool/neighbours.py
      - src/coterie/pool/tree.py
      - src/coterie/stages.py
      - src/coterie/study/fusion_rules.py
      - src/coterie/study/running
      - src/coterie/study/settings.py
    outs:
      - results/rules.json: {persist: true}
    metrics:
      - results/fusion.json: {persist: true, cache: false}

  summarise:
    desc: What dvc metrics and dvc plots show.
    cmd: python pipelines/stage.py summarise
    params: [methods]
    deps:
      - results/references
      - results/methods
      - src/coterie/checks.py
      - src/coterie/arrays.py
      - src/coterie/compiled.py
      - src/coterie/data/labels.py
      - src/coterie/data/splits.py
      - src/coterie/lanes.py
      - src/coterie/search/inputs.py
      - src/coterie/stages.py
      - src/coterie/study/dataset.py
      - src/coterie/study/outcomes.py
      - src/coterie/study/results.py
      - src/coterie/study/running
      - src/coterie/study/settings.py
      - src/coterie/study/summary.py
      - src/coterie/voting/averages.py
      - src/coterie/voting/scores.py
      - src/coterie/voting/tally.py
      - src/coterie/voting/votes.py
    outs:
      - results/by-method: {persist: true, cache: false}
      - results/plots/fronts.csv: {persist: true, cache: false}
      - results/plots/curves.csv: {persist: true, cache: false}
    metrics:
      - results/selection.json: {persist: true, cache: false}

  ship:
    desc: The ensemble that was best on validation, fused and saved.
    cmd: python pipelines/stage.py ship
    params: [seed, pool, methods, model]
    deps:
      - results/data
      - results/methods
      - src/coterie/checks.py
      - src/coterie/arrays.py
      - src/coterie/compiled.py
      - src/coterie/data/cells.py
      - src/coterie/data/contours.py
      - src/coterie/data/encoding.py
      - src/coterie/data/features.py
      - src/coterie/data/files.py
      - src/coterie/data/gradients.py
      - src/coterie/data/images.py
      - src/coterie/data/labels.py
      - src/coterie/data/schema.py
      - src/coterie/data/sources.py
      - src/coterie/data/splits.py
      - src/coterie/fusion
      - src/coterie/lanes.py
      - src/coterie/pool
      - src/coterie/search/inputs.py
      - src/coterie/stages.py
      - src/coterie/study/dataset.py
      - src/coterie/study/model.py
      - src/coterie/study/outcomes.py
      - src/coterie/study/pools.py
      - src/coterie/study/running
      - src/coterie/study/settings.py
      - src/coterie/study/shipping.py
      - src/coterie/study/sizing.py
      - src/coterie/voting/averages.py
      - src/coterie/voting/scores.py
      - src/coterie/voting/tally.py
      - src/coterie/voting/votes.py
    outs:
      - results/model.skops: {persist: true}
      - results/model.json: {persist: true}

  report:
    desc: The page and its figures.
    cmd: python pipelines/stage.py report
    params: [seed, data, pool, references, methods, search, preliminary, members, fusion, model]
    deps:
      - results/data
      - results/references
      - results/methods
      - results/preliminary.json
      - results/rules.json
      - results/model.json
      - src/coterie/checks.py
      - src/coterie/arrays.py
      - src/coterie/compiled.py
      - src/coterie/data/labels.py
      - src/coterie/data/splits.py
      - src/coterie/fusion/auto.py
      - src/coterie/fusion/base.py
      - src/coterie/fusion/blend.py
      - src/coterie/fusion/fixed.py
      - src/coterie/fusion/influence.py
      - src/coterie/fusion/local.py
      - src/coterie/fusion/profiles.py
      - src/coterie/fusion/rules.py
      - src/coterie/fusion/stabilizer.py
      - src/coterie/lanes.py
      - src/coterie/pool/neighbours.py
      - src/coterie/pool/tree.py
      - src/coterie/report
      - src/coterie/search/inputs.py
      - src/coterie/stages.py
      - src/coterie/study/dataset.py
      - src/coterie/study/fusion_rules.py
      - src/coterie/study/outcomes.py
      - src/coterie/study/results.py
      - src/coterie/study/running
      - src/coterie/study/settings.py
      - src/coterie/voting/averages.py
      - src/coterie/voting/scores.py
      - src/coterie/voting/tally.py
      - src/coterie/voting/votes.py
    outs:
      - results/figures: {persist: true}
      - results/report.html: {persist: true}
      - results/study.json: {persist: true}

  track:
    desc: Projects the results into MLflow; it runs on a teammate's machine too.
    cmd: python pipelines/stage.py track
    always_changed: true
    deps:
      - results/selection.json
      - results/study.json

plots:
  - fronts:
      title: Each search's candidates
      template: pipelines/by-method.json
      x: cardinality
      y: {results/plots/fronts.csv: validation_accuracy}
  - curves:
      title: Each search's progress
      template: pipelines/by-method.json
      x: evaluated
      y: {results/plots/curves.csv: best_accuracy}
