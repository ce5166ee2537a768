// The scripts only add to pages that work without them.

import { handleForms } from "./actions.js";
import { keepDrafts } from "./drafts.js";
import { takeOverOutcome } from "./messages.js";
import { showPreviews } from "./preview.js";
import { keepFresh } from "./refresh.js";
import { guardControls } from "./steady.js";

// The sign-in page has nothing for them to do.
if (document.getElementById("main")) {
  document.documentElement.classList.add("scripted");
  takeOverOutcome();
  guardControls();
  handleForms();
  showPreviews();
  keepDrafts();
  keepFresh();
}
