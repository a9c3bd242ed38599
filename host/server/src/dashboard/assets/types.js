// What the dashboard reads of the master's JSON. /proffer/v1/openapi.json describes all of it.

/**
 * @typedef {Record<string, number>} Amounts
 * @typedef {Record<string, unknown>} Settings
 * @typedef {"a" | "b"} Arm
 * @typedef {{ name: string, version: string, digest: string, settings: Settings,
 *   on_fault?: "fallback" | "withhold", allow_preemption?: boolean,
 *   links?: PolicyId[] }} PolicyId
 * @typedef {{ name: string, fuel: number, faults: number, state_bytes: number,
 *   state: string | null }} LinkStatus
 * @typedef {{ name: string, row_count: number, columns: string[], digest: string,
 *   published: number }} DataTable
 * @typedef {{ revision: number, at: number, action: string, policy: PolicyId,
 *   replaced: PolicyId | null, by: string | null, detail: string | null,
 *   message?: string | null }} Entry
 * @typedef {{ at: number, policy: PolicyId, kind: string, message: string }} Fault
 * @typedef {{ kind: string, id: string, name: string, fault: string }} SetAside
 * @typedef {{ previous: PolicyId, until: number, stall_after_seconds: number, goal?: string,
 *   exempt_roles?: string[], faults_only?: boolean, cannot_compare: string | null }} Guard
 * @typedef {{ at: number, agent: string, framework: string, framework_id: string, role: string,
 *   active: string, shadow: string }} Difference
 * @typedef {{ id: string, name: string, offers: number, resources: Amounts }} Balance
 * @typedef {{ at: number, framework: string, framework_id: string, victims: string[],
 *   victim_count: number, is_granted: boolean, refusal: string | null }} Proposal
 * @typedef {{ policy: PolicyId, baseline: PolicyId | null, since: number, rounds: number,
 *   rounds_differing: number, rounds_skipped: number, fuel: number, faults: number,
 *   last_fault: Fault | null, warnings: string[], first_difference: Difference | null,
 *   frameworks: Balance[], preemption: Proposal[] }} Shadow
 * @typedef {{ name: string, baseline: number, candidate: number, difference: number,
 *   interval: { low: number, high: number } | null, verdict: string }} Finding
 * @typedef {{ a: PolicyId, b: PolicyId, turn: Arm | null, since: number, period_seconds: number,
 *   washout_seconds: number, goal: string | null, pairs: number, metrics: Finding[], winner: Arm | null,
 *   until: number | null, until_decided: boolean, summary: string }} Experiment
 * @typedef {{ now: number, revision: number, policy_revision: number, active: PolicyId,
 *   activation: Entry | null,
 *   previous: PolicyId | null, ejected: PolicyId[], untrusted: PolicyId[], faults: Fault[],
 *   alarm: boolean, rounds: number, fuel: number, guard: Guard | null, shadow: Shadow | null,
 *   experiment: Experiment | null, set_aside: SetAside[], links: LinkStatus[],
 *   warnings: string[], tables: DataTable[], preemption: Proposal[] }} Status
 */

/**
 * @typedef {{ name: string, version: string, description: string, digest: string, size: number,
 *   stock: boolean, stored: number | null, by: string | null, signature: string | null,
 *   source?: string | null }} Module
 * @typedef {{ name: string, type: string, description: string, default?: unknown }} Setting
 * @typedef {Module & { settings: Setting[] | null }} ModuleDetails
 * @typedef {{ id: string, name: string, free: string, detail: string }} AgentReport
 * @typedef {{ cause: string, text: string, role: string, count: number,
 *   agents: AgentReport[] }} Group
 * @typedef {{ policy: PolicyId, groups: Group[] }} Report
 * @typedef {{ role: string, agent_id: string, agent: string, refused: string,
 *   until: number }} Filter
 * @typedef {{ now: number, count: number, filters: Filter[] }} Filters
 */

/**
 * @typedef {{ master: string, version: string, principal: string | null, user: string | null,
 *   may_operate: boolean, disconnected: { agents: number, total: Amounts, used: Amounts },
 *   agents: number, frameworks: number, tasks: number, offers: number, total: Amounts,
 *   used: Amounts, offered: Amounts, measured: Amounts }} Cluster
 * @typedef {{ at: number, used: Amounts, turn: Arm | null }} Point
 * @typedef {{ span_seconds: number, step_seconds: number, points: Point[] }} Series
 * @typedef {{ name: string, weight: number, frameworks: number, used: Amounts, offered: Amounts,
 *   reserved: Amounts, consumed: Amounts, guarantees: Amounts, limits: Amounts }} RoleRow
 * @typedef {{ id: string, name: string, principal: string | null, roles: string[], state: string,
 *   labels: string[], capabilities: string[], since: number | null, last_offer: number | null,
 *   tasks: number, offers: number, used: Amounts, offered: Amounts }} FrameworkRow
 * @typedef {{ id: string, name: string, port: number, state: string, attributes: string[],
 *   since: number, tasks: number, offers: number, total: Amounts, used: Amounts,
 *   offered: Amounts, measured: Amounts, drain_deadline: number | null,
 *   maintenance: number | null }} AgentRow
 * @typedef {{ id: string, name: string, state: string, message: string | null,
 *   framework_id: string, framework: string, role: string, agent_id: string,
 *   agent: string | null, since: number, resources: Amounts }} TaskRow
 * @typedef {{ id: string, framework_id: string, framework: string, role: string, agent_id: string,
 *   agent: string, since: number, expires: number | null, resources: Amounts }} OfferRow
 * @typedef {{ agent_id: string, agent: string, role: string, dynamic: boolean,
 *   principal: string | null, resources: string }} ReservationRow
 * @typedef {{ id: string, agent_id: string, agent: string, role: string, size: number,
 *   path: string, shared: boolean, in_use: boolean, principal: string | null }} VolumeRow
 */

/**
 * @typedef {{ state: string, at: number | null, reason: string | null, source: string | null,
 *   message: string | null }} TaskStatus
 * @typedef {TaskRow & { user: string | null, executor_id: string | null, labels: string[],
 *   command: string | null, statuses: TaskStatus[], has_ended: boolean, may_read_output: boolean,
 *   may_kill: boolean }} Task
 * @typedef {{ name: string, kind: "file" | "directory" | "link" | "other", size: number,
 *   modified: number | null }} FileEntry
 * @typedef {{ entries: FileEntry[], count: number }} Directory
 * @typedef {{ subject: string, before: string | null, after: string | null }} Planned
 */

/**
 * @template Row
 * @typedef {{ now: number, count: number, rows: Row[], ended_left_out?: number }} Listing
 */

/**
 * What a page is given each time it is refreshed.
 * @typedef {object} Context
 * @property {Cluster} cluster
 * @property {Status} status
 * @property {Entry[]} changes The latest changes of policy, newest first.
 * @property {Record<string, string>} query From the address, so that any view can be linked to.
 * @property {(path: string, query?: import("./api.js").Query) => Promise<any>} get
 * @property {AbortSignal} signal Ends the refresh, for a request that `get` cannot make.
 */

/**
 * How the dashboard stands with the master.
 * @typedef {object} Connection
 * @property {{ context: Context, at: number }} [known] The latest that the master said.
 * @property {unknown} [lost] Why the master cannot be reached.
 * @property {unknown} [failure] Why the page, which may be shown as it was, cannot be fetched.
 * @property {boolean} isPaused
 */

/**
 * Fetches what it needs, and gives a function that describes it.
 * @typedef {(context: Context) => Promise<() => import("./view.js").Child>} Page
 */

export {};
