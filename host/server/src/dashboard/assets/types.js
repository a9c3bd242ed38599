// What the dashboard reads of the master's JSON. /proffer/v1/openapi.json describes all of it.

/**
 * @typedef {Record<string, number>} Amounts
 * @typedef {Record<string, unknown>} Settings
 * @typedef {"a" | "b"} Arm
 * @typedef {{ name: string, version: string, digest: string, settings: Settings,
 *   on_fault?: "fallback" | "withhold", links?: PolicyId[] }} PolicyId
 * @typedef {{ name: string, fuel: number, faults: number, state_bytes: number,
 *   state: string | null }} LinkStatus
 * @typedef {{ name: string, row_count: number, columns: string[], digest: string,
 *   published: number }} DataTable
 * @typedef {{ revision: number, at: number, action: string, policy: PolicyId,
 *   replaced: PolicyId | null, by: string | null, detail: string | null }} Entry
 * @typedef {{ at: number, policy: PolicyId, kind: string, message: string }} Fault
 * @typedef {{ kind: string, id: string, name: string, fault: string }} SetAside
 * @typedef {{ previous: PolicyId, until: number, stall_after_seconds: number, goal?: string,
 *   cannot_compare: string | null }} Guard
 * @typedef {{ at: number, agent: string, framework: string, framework_id: string, role: string,
 *   active: string, shadow: string }} Difference
 * @typedef {{ id: string, name: string, offers: number, resources: Amounts }} Balance
 * @typedef {{ policy: PolicyId, baseline: PolicyId | null, since: number, rounds: number,
 *   rounds_differing: number, rounds_skipped: number, fuel: number, faults: number,
 *   last_fault: Fault | null, first_difference: Difference | null, frameworks: Balance[] }} Shadow
 * @typedef {{ name: string, baseline: number, candidate: number, difference: number,
 *   interval: { low: number, high: number } | null, verdict: string }} Finding
 * @typedef {{ a: PolicyId, b: PolicyId, turn: Arm | null, since: number, period_seconds: number,
 *   washout_seconds: number, goal: string | null, pairs: number, metrics: Finding[], winner: Arm | null,
 *   summary: string }} Experiment
 * @typedef {{ now: number, revision: number, active: PolicyId, activation: Entry | null,
 *   previous: PolicyId | null, ejected: PolicyId[], untrusted: PolicyId[], faults: Fault[],
 *   alarm: boolean, rounds: number, fuel: number, guard: Guard | null, shadow: Shadow | null,
 *   experiment: Experiment | null, set_aside: SetAside[], links: LinkStatus[],
 *   warnings: string[], tables: DataTable[] }} Status
 */

/**
 * @typedef {{ name: string, version: string, description: string, digest: string, size: number,
 *   stock: boolean, stored: number | null, by: string | null, signature: string | null }} Module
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
 *   may_operate: boolean,
 *   agents: number, frameworks: number, tasks: number, offers: number, total: Amounts,
 *   used: Amounts, offered: Amounts }} Cluster
 * @typedef {{ at: number, used: Amounts, turn: Arm | null }} Point
 * @typedef {{ span_seconds: number, step_seconds: number, points: Point[] }} Series
 * @typedef {{ name: string, weight: number, frameworks: number, used: Amounts, offered: Amounts,
 *   reserved: Amounts, guarantees: Amounts, limits: Amounts }} RoleRow
 * @typedef {{ id: string, name: string, principal: string | null, roles: string[], state: string,
 *   labels: string[], capabilities: string[], since: number | null, last_offer: number | null,
 *   tasks: number, offers: number, used: Amounts, offered: Amounts }} FrameworkRow
 * @typedef {{ id: string, name: string, port: number, state: string, attributes: string[],
 *   since: number, tasks: number, offers: number, total: Amounts, used: Amounts,
 *   offered: Amounts }} AgentRow
 * @typedef {{ id: string, name: string, state: string, message: string | null,
 *   framework_id: string, framework: string, role: string, agent_id: string,
 *   agent: string | null, since: number, resources: Amounts }} TaskRow
 * @typedef {{ id: string, framework_id: string, framework: string, role: string, agent_id: string,
 *   agent: string, since: number, expires: number | null, resources: Amounts }} OfferRow
 */

/**
 * @template Row
 * @typedef {{ now: number, count: number, rows: Row[] }} Listing
 */

/**
 * What a page is given each time it is refreshed.
 * @typedef {object} Context
 * @property {Cluster} cluster
 * @property {Status} status
 * @property {Record<string, string>} query From the address, so that any view can be linked to.
 * @property {(path: string, query?: import("./api.js").Query) => Promise<any>} get
 */

/**
 * Fetches what it needs, and gives a function that describes it.
 * @typedef {(context: Context) => Promise<() => import("./view.js").Child>} Page
 */

export {};
