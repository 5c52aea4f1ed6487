'use strict'

const { ms } = require('./tools.js')

const [WIDTH, LABELS, ROW, LONGEST] = [720, 110, 22, 510]

/**
 * Horizontal bars, each group to its own linear scale.
 * @param {Record<string, Record<string, number>>} groups
 */
exports.chart = (groups) => {
  /** @type {string[]} */
  const parts = []
  let y = 8
  for (const [title, bars] of Object.entries(groups)) {
    parts.push(
      `<text x="12" y="${(y += ROW)}" font-weight="bold">${title}</text>`,
    )
    for (const [name, value] of Object.entries(bars)) {
      const length = Math.max(
        1,
        Math.round((LONGEST * value) / Math.max(...Object.values(bars))),
      )
      y += ROW
      parts.push(
        `<text x="${LABELS - 8}" y="${y}" text-anchor="end">${name}</text>`,
        `<rect x="${LABELS}" y="${y - 13}" width="${length}" height="16" fill="${['hcom', 'Python'].includes(name) ? '#9aa3ad' : '#1f6feb'}"/>`,
        `<text x="${LABELS + length + 6}" y="${y}">${ms(value)}</text>`,
      )
    }
    y += 12
  }
  const open = `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${y + 8}" font-family="sans-serif" font-size="13">`
  return [
    open,
    '<rect width="100%" height="100%" fill="#fff"/>',
    ...parts,
    '</svg>\n',
  ].join('\n')
}
