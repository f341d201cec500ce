// @ts-check
// Starts `umwelt lsp` for policies and worlds. All else is the server's work.
const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

/** @type {LanguageClient | undefined} */
let client;

/**
 * @param {vscode.ExtensionContext} context
 * @returns {Promise<void>}
 */
exports.activate = async (context) => {
  /** @type {string} */
  const command = vscode.workspace.getConfiguration("umwelt").get("path", "umwelt");
  const watcher = vscode.workspace.createFileSystemWatcher("**/{*.umw,*.world.yml,.gitignore}");
  context.subscriptions.push(watcher);
  client = new LanguageClient(
    "umwelt",
    // Windows looks for a program in the working folder first, so that is not the workspace.
    { command, args: ["lsp"], options: { cwd: context.extensionPath } },
    {
      documentSelector: [
        { scheme: "file", language: "umwelt" },
        { scheme: "file", pattern: "**/*.world.yml" },
      ],
      synchronize: { fileEvents: watcher },
    },
  );
  await client.start();
};

/** @returns {Promise<void> | undefined} */
exports.deactivate = () => client?.stop();
