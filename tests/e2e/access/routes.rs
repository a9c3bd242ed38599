//! Who may use each route. A route that a server has and this file lacks fails the tests.

/// The right, the method and the path.
pub type Route = [&'static str; 3];

pub const MASTER: &[Route] = &[
    ["nothing", "ANY", "/health"],
    ["nothing", "ANY", "/version"],
    ["nothing", "ANY", "/redirect"],
    ["framework", "ANY", "/api/v1/scheduler"],
    ["agent", "GET", "/proffer/v1/link"],
    ["read", "ANY", "/api/v1"],
    ["read", "ANY", "/state"],
    ["read", "ANY", "/state-summary"],
    ["read", "ANY", "/slaves"],
    ["read", "ANY", "/frameworks"],
    ["read", "ANY", "/tasks"],
    ["read", "ANY", "/roles"],
    ["read", "ANY", "/weights"],
    ["read", "ANY", "/quota"],
    ["read", "ANY", "/flags"],
    ["read", "ANY", "/metrics/snapshot"],
    ["read", "GET", "/proffer/v1/routes"],
    ["read", "GET", "/proffer/v1/policy"],
    ["read", "GET", "/proffer/v1/policy/history"],
    ["read", "GET", "/proffer/v1/modules"],
    ["read", "GET", "/proffer/v1/modules/{module}"],
    ["read", "GET", "/proffer/v1/explanation"],
    ["read", "GET", "/proffer/v1/filters"],
    ["operate", "POST", "/proffer/v1/policy/activate"],
    ["operate", "POST", "/proffer/v1/policy/rollback"],
    ["operate", "POST", "/proffer/v1/shadow/start"],
    ["operate", "POST", "/proffer/v1/shadow/stop"],
    ["operate", "POST", "/proffer/v1/experiment/start"],
    ["operate", "POST", "/proffer/v1/experiment/stop"],
    ["operate", "POST", "/proffer/v1/experiment/promote"],
    ["operate", "POST", "/proffer/v1/modules"],
    ["operate", "DELETE", "/proffer/v1/modules/{module}"],
    ["operate", "DELETE", "/proffer/v1/filters"],
];

pub const AGENT: &[Route] = &[
    ["nothing", "GET", "/health"],
    ["nothing", "GET", "/slave(1)/health"],
    ["nothing", "GET", "/version"],
    // Executors are served elsewhere, and this only says so.
    ["nothing", "POST", "/api/v1/executor"],
    ["read", "POST", "/api/v1"],
    ["read", "ANY", "/state"],
    ["read", "ANY", "/slave(1)/state"],
    ["read", "GET", "/files/browse"],
    ["read", "GET", "/files/read"],
    ["read", "GET", "/files/download"],
    ["read", "GET", "/files/debug"],
    ["read", "GET", "/proffer/v1/routes"],
];
