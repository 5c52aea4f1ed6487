'use strict'
// The README and the docs as a release ships them: with its own name, no advice to build a clone, and no link to a file that is not packed.

/**
 * @param {string} text a page of the repository
 * @param {string} name the published name
 */
function asPublished(text, name) {
  return text
    .replace(
      /^The package is not published yet.*/m,
      'It needs Node 20 or later.',
    )
    .replace(
      /^cargo install --locked --path \. +#/m,
      `npm install --global ${name}    #`,
    )
    .replace(
      /^Add the built clone to your project .*/m,
      `Add it to your project with \`npm install ${name}\`.`,
    )
    .replace(
      /\[([^\]]+)\]\((?:\.\.\/)?(?:src|examples|AGENTS\.md)[^)]*\)/g,
      '$1 (in the repository)',
    )
    .replaceAll("from 'agent-mail'", `from '${name}'`)
    .replaceAll('@SCOPE/agent-mail', name)
}

module.exports = { asPublished }
