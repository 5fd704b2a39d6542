//! Black-box tests of Kerf on a real cluster.
