//! The node agent: device plugin, delivery into containers and node status.
