//! One machine's GPUs: discovery, driver files and the book of grants.
