"""Images of handwritten digits: reading them, and turning them into features.

`reading` opens the files. `features` prepares each image and has `contours` or `gradients` describe
it, and `encoding` offers that as a scikit-learn transformer.
"""
