# The fusion paper's letter task: UCI Letter Recognition, downloaded unless you give a local copy.
data:
  source: letters
  target: first
  split: {training: 2200, optimization: 1100, validation: 1100, test: rest}
methods: [ranked, ga, nsga2_cardinality, greedy, margin, blend]
members:
  tasks:
    - {source: data, name: letters, training: 2200, validation: 2200}
  splits: 10
