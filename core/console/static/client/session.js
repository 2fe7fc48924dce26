// Who is signed in. sessionStorage belongs to one tab and one origin and is never sent by itself,
// so a page on a sandbox's port can neither read the key nor have the browser use it.

export const session = {
  /** What /v1/me said, once the key has been accepted. */
  me: null,

  get key() {
    return sessionStorage.getItem("key");
  },

  get headers() {
    const team = sessionStorage.getItem("team");
    return { "X-API-Key": this.key ?? "", ...(team && { "Space-Team": team }) };
  },

  remember(key) {
    sessionStorage.setItem("key", key);
  },

  forget() {
    sessionStorage.clear();
  },

  /** Goes back to the default team. Returns whether another had been chosen. */
  dropTeam() {
    const wasChosen = sessionStorage.getItem("team") !== null;
    sessionStorage.removeItem("team");
    return wasChosen;
  },

  /** For the operator. The reload leaves nothing of the last team on the page. */
  actFor(team, address = location.hash.split("/", 2).join("/")) {
    leavePage();
    sessionStorage.setItem("team", team);
    history.replaceState(null, "", address);
    location.reload();
  },

  signOut() {
    leavePage();
    this.forget();
    location.reload();
  },
};

/** Lets the page end what it started, such as a shell, while it still has the right to. */
function leavePage() {
  dispatchEvent(new Event("pagehide"));
}
