# The selection paper's protocol on NIST SD19. Downloads 1 GB, unless you give a local copy.
data:
  source: sd19
  split: {training: 5000, optimization: 10000, validation: 10000, test: hsf_7}
methods:
  - ranked
  - stochastic
  - ga
  - nsga_cardinality
  - nsga_max_ambiguity
  - nsga_min_ambiguity
  - nsga2_cardinality
  - optuna_cardinality
  - optuna_max_ambiguity
  - optuna_min_ambiguity
  - greedy
  - margin
search: {generations: 1000, replications: 30, optuna_replications: 2}
preliminary: {prototypes: [500, 1000, 5000, 10000, 25000, 50000]}
members: {tasks: []}
model: {rule: majority}
