// Inside Airflow, follow its light or dark setting. Elsewhere the style sheet follows the system's.
if (window.frameElement) {
  const outer = parent.document.documentElement;
  const follow = () => {
    document.documentElement.dataset.theme = outer.classList.contains("dark") ? "dark" : "light";
  };
  follow();
  new MutationObserver(follow).observe(outer, { attributeFilter: ["class"] });
}
