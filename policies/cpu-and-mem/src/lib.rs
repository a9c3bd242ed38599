//! Offers only what holds both cpus and memory, as Mesos did before 0.21.
