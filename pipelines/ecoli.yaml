# A stand-in for the fusion paper's pneumonia task, which is not public: UCI Ecoli.
seed: 0

data:
  source: ecoli
  target: last
  header: null
  features: [contour]
  damaged_contours: false
  split: auto

pool:
  kind: auto
  members: 100
  features: 32
  neighbours: 1
  models: auto
  variants: auto

references:
  hidden_sizes: [40, 80, 160]

methods: [ranked, ga, nsga2_cardinality, greedy, margin]

search:
  population_size: 128
  generations: 100
  replications: 10
  optuna_replications: 4
  max_members: null
  metric: accuracy
  global_validation: false

preliminary:
  neighbours: [1, 3, 5]
  features: [8, 16, 32, 64]
  prototypes: auto

members:
  tasks:
    - {source: data, name: ecoli (stand-in), target: null, training: auto, validation: auto}
  splits: 10
  models: auto
  trials: 6

fusion:
  rules: all

model:
  rule: auto
