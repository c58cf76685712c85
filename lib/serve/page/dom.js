// @ts-check
/// <reference lib="dom" />

/**
 * The only way that the page makes elements. A string among the children becomes a text node.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {...(Node | string)} children
 */
export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/**
 * @template {HTMLElement} Kind
 * @param {string} id
 * @param {new () => Kind} _kind
 */
export const byId = (id, _kind) => /** @type {Kind} */ (document.getElementById(id));

/** @param {unknown} error */
export const messageOf = (error) => error instanceof Error ? error.message : String(error);
