// Sends a dialog's requests, each with the operator's message.

import { request } from "../api.js";
import { capital, sentence } from "../format.js";
import { learnNamesOf } from "../widgets/policy.js";

/** @import { Query } from "../api.js" */
/** @import { Status } from "../types.js" */

export class Sender {
  /** Whether a request has named a revision, and so could be refused as stale. */
  hasPinned = false;
  #message;

  /**
   * @param {Status} status What the operator has been shown.
   * @param {string} message
   */
  constructor(status, message) {
    this.status = status;
    this.#message = message;
  }

  /**
   * @param {string} path
   * @param {Blob | object} body
   * @param {Query} [query]
   */
  post(path, body, query) {
    return request("POST", path, { body, query: { ...query, message: this.#message } });
  }

  /**
   * @param {string} path
   * @param {Query} [query]
   */
  delete(path, query) {
    return request("DELETE", path, { query: { ...query, message: this.#message } });
  }

  /**
   * Changes the policies, if they are still as they were shown.
   * @param {string} path
   * @param {object} [body]
   * @returns {Promise<Status>}
   */
  async changePolicy(path, body) {
    this.hasPinned = true;
    const status = await this.post(path, { ...body, if_revision: this.status.revision });
    learnNamesOf(status);
    return status;
  }

  /**
   * Changes the cluster, and gives the master's words for what changed.
   * @param {string} path
   * @param {object} [body]
   */
  async changeCluster(path, body = {}) {
    return capital(sentence((await this.post(path, body)).detail));
  }
}
