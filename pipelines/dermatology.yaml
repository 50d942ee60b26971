# A stand-in for the fusion paper's melanoma task, which is not public: UCI Dermatology with
# 48 training rows that, as in the paper and for this task only, also serve as validation.
data: {source: dermatology, target: last}
methods: [ranked, ga, nsga2_cardinality, greedy, margin, blend]
members:
  tasks:
    - {source: data, name: dermatology (stand-in), training: 48, validation: training}
  splits: 10
