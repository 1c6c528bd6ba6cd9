#include "tui/terminal/prompt.h"

#include "base/text.h"

enum {
    CONTROL_U = 'U' - '@',
};

static bool is_continuation(char byte)
{
    return text_locale_is_utf8() && ((unsigned char)byte & 0xc0) == 0x80;
}

bool prompt_edit(struct prompt *prompt, int key)
{
    size_t length = strlen(prompt->text);

    if (key == CONTROL_U) {
        length = 0;
    } else if (key == TERMINAL_BACKSPACE) {
        while (length && is_continuation(prompt->text[--length]))
            continue;
    } else if (key < ' ' || key > UINT8_MAX) {
        return false;
    } else if (length + 1 < sizeof prompt->text) {
        prompt->text[length++] = (char)key;
    }
    prompt->text[length] = '\0';
    return true;
}

void prompt_draw(const struct terminal *terminal, int y, const char *label,
                 const struct prompt *prompt, const char *hint)
{
    int x = terminal_printf(terminal, y, 1, STYLE_KEY, "%s ", label);
    const char *shown = prompt->text;

    while (*shown && (int)text_width(shown) > terminal->width - x - 2)
        text_next_glyph(&shown, TEXT_TERMINAL);
    x = terminal_printf(terminal, y, x, STYLE_PLAIN, "%s", shown);
    terminal_fill_part(terminal, y, x, 1, STYLE_SELECTED);
    if (!*prompt->text)
        terminal_printf(terminal, y, x + 2, STYLE_FAINT, "%s", hint);
}
