// Gradio gives every upload button the same name, and announces some status keys untranslated.
const STATUS_TEXTS = { "common.complete": "Done", "common.error": "Failed" };

function repairPage() {
    for (const slot of document.querySelectorAll(".slot")) {
        const button = slot.querySelector("input[type=file]")?.closest("button");
        const name = `Upload the ${slot.id} photo`;
        if (button && button.ariaLabel !== name) button.ariaLabel = name;
    }
    const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    while (walker.nextNode()) {
        const text = STATUS_TEXTS[walker.currentNode.data.trim()];
        if (typeof text === "string") walker.currentNode.data = text;
    }
}

const changes = { subtree: true, childList: true, characterData: true, attributeFilter: ["aria-label"] };
new MutationObserver(repairPage).observe(document.documentElement, changes);
