-- Edits a project as a person would, through Neovim's own client.
local function await(what, holds)
  assert(vim.wait(120000, holds, 10), "no " .. what .. ": " .. vim.inspect(vim.diagnostic.get()))
end
local function errors(buffer)
  return vim.diagnostic.get(buffer, { severity = vim.diagnostic.severity.ERROR })
end
local function lines() return vim.api.nvim_buf_get_lines(0, 0, -1, true) end
local function ask(method, line, character)
  local params = { textDocument = vim.lsp.util.make_text_document_params(), position = { line = line, character = character } }
  return assert(vim.lsp.get_clients({ bufnr = 0 })[1]:request_sync("textDocument/" .. method, params, 120000, vim.api.nvim_get_current_buf())).result
end

vim.cmd.edit("umwelt.umw")
local policy = vim.api.nvim_get_current_buf()
await("client", function() return #vim.lsp.get_clients({ bufnr = 0 }) == 1 end)

-- A slip is found in unsaved text, after a character that takes two code units, and is fixed.
vim.api.nvim_buf_set_lines(0, -1, -1, true, { "/* 😀 */ tool#Read   {alow: true}" })
await("finding", function() return #errors(0) == 1 end)
assert(errors(0)[1].col == lines()[3]:find("alow") - 1, vim.inspect(errors(0)))
vim.api.nvim_win_set_cursor(0, { 3, errors(0)[1].col })
vim.lsp.buf.code_action({ apply = true })
await("fix", function() return lines()[3]:find("{allow: true}") and #errors(0) == 0 end)
vim.lsp.buf.format({ timeout_ms = 120000 })
assert(table.concat(lines(), "\n"):find("tool#Read { allow: true; }", 1, true), vim.inspect(lines()))

local hover = ask("hover", 0, 2).contents.value
assert(hover:find("/src/a.py", 1, true) and hover:find("Overridden by %(1%):\n  umwelt.umw:2"), hover)

vim.api.nvim_buf_set_lines(0, -1, -1, true, { "tool#Re" })
assert(ask("completion", #lines() - 1, 7).items[1].label == "Read")
vim.api.nvim_buf_set_lines(0, -2, -1, true, { "tool#Bash { allow: ask; }" })
local found = ask("definition", #lines() - 1, 6)[1]
assert(found.uri:find("umwelt.world.yml$") and found.range.start.character == 14, vim.inspect(found))

-- An unsaved edit of the world shows in the policy.
vim.cmd("hide edit umwelt.world.yml")
await("client for the world", function() return #vim.lsp.get_clients({ bufnr = 0 }) == 1 end)
vim.api.nvim_buf_set_lines(0, 0, 1, true, { "tools: [Read, bash]" })
await("finding in the policy", function() return #errors(policy) == 1 end)
io.stdout:write("done\n")
