//! The simulated driver from outside: through NVIDIA's Python clients, and through C that is
//! compiled against NVIDIA's headers.

#![cfg(test)]

mod clients;
mod faults;
mod install;
mod machine;
mod scenarios;
mod sharing;
