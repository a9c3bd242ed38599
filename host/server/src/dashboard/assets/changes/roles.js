// The dialogs that set a role's weight and quota.

import { route } from "../api.js";
import { ask } from "./dialog.js";
import { checkbox, note, readText, textField } from "./fields.js";

/** @import { Amounts, RoleRow, Status } from "../types.js" */

/** @param {RoleRow} [role] */
const roleField = (role) =>
  textField("role", "Role", { value: role?.name, required: true, readonly: Boolean(role) });

/** @param {Amounts} [all] */
const asText = (all = {}) =>
  Object.entries(all)
    .map((pair) => pair.join(":"))
    .join(";");

/**
 * @param {Status} status
 * @param {RoleRow} [role] Without one, the operator names it.
 */
export function setWeight(status, role) {
  ask(status, {
    title: "Set a role's weight",
    verb: "Set weight",
    body: () => [
      note("Under a fair policy, a role with twice the weight gets twice the share."),
      roleField(role),
      textField("weight", "Weight", {
        type: "number",
        min: 0,
        step: "any",
        value: role?.weight ?? 1,
        required: true,
      }),
    ],
    act: (form, send) =>
      send.changeCluster(route`cluster/roles/${readText(form, "role")}/weight`, {
        weight: Number(form.get("weight")),
      }),
  });
}

/**
 * @param {Status} status
 * @param {RoleRow} [role] Without one, the operator names it.
 */
export function setQuota(status, role) {
  const shown = { guarantees: asText(role?.guarantees), limits: asText(role?.limits) };
  ask(status, {
    title: "Set a role's quota",
    verb: "Set quota",
    body: () => [
      note(
        "Write amounts as cpus:2;mem:4G. A bare mem or disk is in MB. ",
        role ? "Empty a field to clear it." : "An empty field is left as it is.",
      ),
      roleField(role),
      textField("guarantees", "Guarantee", { value: shown.guarantees }, "Kept free for the role."),
      textField("limits", "Limit", { value: shown.limits }, "The most that the role may have."),
      checkbox("force", "Force: even if the cluster is too small, or the role is over the limit"),
    ],
    act: (form, send) => {
      // A part that was not edited is not sent, so another operator's change to it stays.
      const edited = Object.entries(shown)
        .filter(([part, text]) => readText(form, part) !== text)
        .map(([part]) => [part, readText(form, part)]);
      if (edited.length === 0)
        return Promise.reject(new Error("Change the guarantee or the limit first"));
      const body = { ...Object.fromEntries(edited), force: form.has("force") };
      return send.changeCluster(route`cluster/roles/${readText(form, "role")}/quota`, body);
    },
  });
}
