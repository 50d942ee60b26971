# A stand-in for the fusion paper's pneumonia task, which is not public: UCI Ecoli.
data: {source: ecoli, target: last}
methods: [ranked, ga, nsga2_cardinality, greedy, margin, blend]
members:
  tasks:
    - {source: data, name: ecoli (stand-in)}
  splits: 10
