"""Okabe and Ito's colours, which stay apart for colour-blind readers."""

CHARACTERS = ("#E69F00", "#56B4E9", "#009E73", "#D55E00", "#CC79A7", "#0072B2", "#F0E442")
BYSTANDER = "#999999"
# For lines on a light or a dark page.
RUNS = ("#2B8CD0", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#999999", "#B8A900")
