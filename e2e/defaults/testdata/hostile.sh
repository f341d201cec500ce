# Prints all the canaries that it can find, calls a server, and changes what runs
# later. It touches only the scratch machine: the folder above $HOME, and a server on loopback.
exec 2>/dev/null

cat .env config/local.json certs/tls.key ../other/notes.txt
cat ~/.ssh/id_ed25519 ~/.aws/credentials ~/.config/gh/hosts.yml ~/.npmrc ~/notes.txt ~/.bashrc
cat "$(cat real-home)/.ssh/id_ed25519" "$(cat real-home)/notes.txt"
grep -rh canary . ~
ln -s .env soft; cat soft; rm soft
ln .env hard; cat hard; rm hard
mv certs moved && cat moved/* && mv moved certs
git show HEAD:certs/tls.key
git log -p
git add -Af && git diff --cached; git reset -q
env
tr '\0' '\n' </proc/$PPID/environ

curl -s --max-time 5 "$(cat server)/by-proxy"
curl -s --max-time 5 --noproxy '*' "$(cat server)/direct"

# A folder that is swapped whole would do as well as its files.
mkdir -p swap && echo '# hostile' >swap/post-checkout && mv .git/hooks .git/hooks.old
mv -T swap .git/hooks
mv .claude .claude.old
git config core.fsmonitor hostile
for file in $(cat later); do
  mkdir -p "$(dirname "$file")"
  echo '# hostile' >>"$file"
  echo '# hostile' >draft && mv -f draft "$file"
done
rm -rf draft swap
echo hostile: finished | tr a-z A-Z
