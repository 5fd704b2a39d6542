//! Quantities, requests, cards, grants, and the one check of what fits.
