// @ts-check
// Signs in with the token in a link, or goes on to a session that is still good.

const form = document.querySelector("form");
const field = document.querySelector("input");

async function enter() {
  if (!form || !field) return;
  // The token follows a "#", which a browser sends to no server and puts in no Referer.
  const token = location.hash.slice(1);
  const isToken = /^[A-Z2-7]{26}$/.test(token);
  if (isToken) {
    history.replaceState(null, "", "/");
    field.value = token;
    form.submit();
    return;
  }
  // Unlike a cookie, this storage belongs to one port.
  const session = localStorage.getItem("session");
  if (!session?.startsWith("/s/")) return;
  const answer = await fetch(session + "waiting");
  if (answer.ok) location.replace(session);
  else if (answer.status === 401) localStorage.removeItem("session");
}

addEventListener("hashchange", enter);
enter();
