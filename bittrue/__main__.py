from bittrue.cli import main

raise SystemExit(main())
