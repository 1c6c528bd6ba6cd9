/* What the keys do. A function that serves several gets the key. Each leaves the model ready to
 * be drawn. */
#ifndef DPROF_TUI_KEYS_KEYS_H
#define DPROF_TUI_KEYS_KEYS_H

#include "tui/model/model.h"

/* keys_views.c */
void key_show_page(struct model *model, int key);
void key_choose_resource(struct model *model, int key);
void key_next_metric(struct model *model);
void key_next_view(struct model *model, int key);
void key_move(struct model *model, int key);
void key_enter(struct model *model);
void key_toggle_name(struct model *model);
void key_start_prompt(struct model *model, int key);
void key_search_again(struct model *model, int key);
void key_toggle_idle(struct model *model);
void key_move_sort(struct model *model, int key);
void key_reverse(struct model *model);
void key_shape_tree(struct model *model, int key);
void key_adjust(struct model *model, int key);

/* keys_session.c */
void key_freeze_or_play(struct model *model);
void key_toggle_range(struct model *model);
void key_restart_sums(struct model *model);
void key_step(struct model *model, int key);
void key_select_range(struct model *model);
void key_set_mark(struct model *model);
void key_go_to_mark(struct model *model, int key);
void key_toggle_pause(struct model *model);
void key_toggle_hooks(struct model *model);
void key_scan(struct model *model);
void key_toggle_baseline(struct model *model);
void key_export(struct model *model);
void key_save(struct model *model);
void key_repaint(struct model *model);
void key_quit(struct model *model, int key);

#endif
