// Addresses within the page, so that a search or a setting can be linked to.

/** The name of a setting, as the gateway's messages quote it. */
export const SETTING_NAME = /\b((?:routes|redis|limits|auth)(?:\.[\w-]+)+)/;

/**
 * @param {string} view
 * @param {Record<string, string | number>} [query] Empty values are left out.
 */
export function linkTo(view, query = {}) {
  const pairs = Object.entries(query).filter(([, value]) => value !== "");
  const search = new URLSearchParams(pairs.map(([name, value]) => [name, `${value}`]));
  return search.size ? `#${view}?${search}` : `#${view}`;
}

/** @param {string} name */
export const linkToSetting = (name) => linkTo("settings", { name });

export function currentPlace() {
  const [view, ...search] = location.hash.slice(1).split("?");
  return { view, query: new URLSearchParams(search.join("?")) };
}
