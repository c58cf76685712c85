// The menu is longer than a screen, so it opens at the current page.
const menu = document.getElementById("menu");
function showCurrent() {
  const current = menu.querySelector("[aria-current=page]");
  if (current) menu.scrollTop = current.offsetTop - menu.clientHeight / 2;
}
menu.addEventListener("toggle", showCurrent);
showCurrent();
