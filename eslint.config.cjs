const { builtinRules } = require("eslint/use-at-your-own-risk");

// conda-forge's ESLint comes without the package @eslint/js, so its recommended rules are picked here.
const recommended = [...builtinRules].filter(([, rule]) => rule.meta.docs.recommended).map(([name]) => [name, "error"]);

module.exports = [{
  languageOptions: { sourceType: "script" },
  rules: {
    ...Object.fromEntries(recommended),
    eqeqeq: "error",
    "prefer-const": "error",
    // The scripts of a page share their top-level names, which TypeScript checks across the files.
    "no-undef": "off",
    "no-unused-vars": ["error", { vars: "local", argsIgnorePattern: "^_" }],
    "no-restricted-properties": ["error", { property: "innerHTML" }, { property: "insertAdjacentHTML" }],
  },
}];
