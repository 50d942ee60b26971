# Unlike models on both feature families, from the paper's 5,000 training digits; five are kept.
data:
  source: sd19
  features: [root_contour, gradient]
  distorted_copies: 10
  split: {training: 5000, optimization: 10000, validation: 10000, test: hsf_7}
pool: {kind: models, models: [svm, mlp, qda, knn], variants: 2}
methods: [ranked, greedy, blend]
search: {max_members: 5}
members: {tasks: []}
