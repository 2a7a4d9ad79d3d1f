// Counts instructions, for differences too small to time.

/** @import { Server } from "../servers.js" */

/**
 * A server of one process, run under callgrind. The count covers its whole life, start-up included.
 * @param {Server} server
 * @returns {Server}
 */
export function underCallgrind(server) {
  return {
    ...server,
    needs: [...server.needs, "valgrind"],
    daemons: (site) =>
      server.daemons(site).map((daemon) => ({
        ...daemon,
        command: [site.path("valgrind"), "--tool=callgrind", "--vgdb=no", ...daemon.command],
      })),
    drive: async ({ loadgen, children: [child] }) => {
      const report = await loadgen();
      await child.stop();
      const count = child.stderr.match(/Collected : (\d+)/)?.[1];
      if (!count) throw new Error(`callgrind gave no count: ${child.stderr.trim()}`);
      return { ...report, instructions_per_publish: Number(count) / report.published_in_all };
    },
  };
}
