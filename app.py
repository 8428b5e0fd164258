from components.menu import show_menu

show_menu().run()
