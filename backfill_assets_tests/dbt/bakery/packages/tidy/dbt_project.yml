name: tidy
