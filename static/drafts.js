// What a person has typed in a form marked `data-draft`. It survives updates, navigation and a reload of the tab.

const getStorageKey = (name) => `${pageUser}/${getPageElement().dataset.graph}/${name}`;
const loadStoredMap = (name) => new Map(JSON.parse(sessionStorage.getItem(getStorageKey(name))));
const saveStoredMap = (name, map) => sessionStorage.setItem(getStorageKey(name), JSON.stringify([...map]));

// The edited fields of each form: {field name: value} by form id.
const drafts = loadStoredMap("drafts");

// A field named "id" would shadow `form.id`.
const getFormId = (form) => form?.getAttribute("id");
const isFieldInDraft = (field) => field.name in (drafts.get(getFormId(field.form)) ?? {});

function setDraft(formId, values) {
  if (Object.keys(values).length) drafts.set(formId, values);
  else drafts.delete(formId);
  saveStoredMap("drafts", drafts);
}

function restoreDrafts() {
  for (const form of document.querySelectorAll("form[data-draft]")) {
    for (const field of [...form.elements].filter(isFieldInDraft)) {
      const value = drafts.get(getFormId(form))[field.name];
      if (field.value === value || (field.options && ![...field.options].some((option) => option.value === value))) continue;
      field.value = value;
      // An edit must be in view, since the form submits it.
      for (let details = field.closest("details"); details; details = details.parentElement.closest("details")) details.open = true;
      field.dispatchEvent(new Event("input", { bubbles: true }));
    }
  }
}

addCaptureListener("input", ({ target: field }) => {
  if (!field.form?.matches("[data-draft]")) return;
  const values = { ...drafts.get(getFormId(field.form)), [field.name]: field.value };
  if (field.value === field.defaultValue) delete values[field.name];
  setDraft(getFormId(field.form), values);
});

addCaptureListener("reset", ({ target: form }) => setDraft(getFormId(form), {}));
htmx.onLoad((element) => element === document.body && restoreDrafts());
