# A simulation: SD19 with the contour values of 7.5% of the digits spoiled, as the published
# feature vectors seem to be. It tests one explanation of the paper's lower accuracies.
data:
  source: sd19
  damaged_contours: true
  split: {training: 5000, optimization: 10000, validation: 10000, test: hsf_7}
methods: [ranked]
preliminary: {neighbours: [], features: [], prototypes: []}
members: {tasks: []}
model: {rule: majority}
